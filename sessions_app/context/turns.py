"""Puts entries in a legal order, in turns that stay in a context or leave it whole."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from sessions_app.context.entries import Entry, remark, without_seals
from sessions_app.log.event import Event
from sessions_app.log.payloads import ModelCall
from sessions_app.messages import Call, Message

NO_RESULT = "No result was recorded for this call."
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass(slots=True)
class Turn:
    """One input, or one reply together with its calls and their results."""

    first: int
    last: int
    said: Entry | None = None
    calls: list[Entry] = field(default_factory=list)
    results: list[Entry] = field(default_factory=list)
    built_at: int = 0
    """For a reply, the `seq` that its request was built at."""

    @property
    def entries(self) -> list[Entry]:
        return [*([self.said] if self.said else []), *self.calls, *self.results]


def entries_of(turns: Iterable[Turn]) -> list[Entry]:
    entries = []
    for turn in turns:
        if turn.said:
            entries.append(turn.said)
        if turn.calls:
            entries += turn.calls + turn.results
    return entries


def arrange(history: Iterable[tuple[Event, Entry | None]], epoch: int, whole: bool) -> list[Turn]:
    """Order the history as a model must read it, which is not always as it was logged.

    Unless the history is `whole`, it may begin in the middle of a turn, whose rest is dropped.
    """
    turns: list[Turn] = []
    reply: Turn | None = None  # The turn that a following text or call belongs to.
    awaited: dict[str, list[tuple[Turn, int]]] = {}

    for event, entry in history:
        if entry is None:
            if (built_at := _step_built_at(event)) is not None:
                reply = _answer_to(event.seq, built_at, turns)
                awaited.clear()  # The model has read those calls as unanswered, and that stands.
            continue
        message = entry.message
        if message.role == "assistant":
            if reply is None or (not message.calls and (reply.said or reply.calls)):
                turns.append(reply := Turn(event.seq, event.seq))
            reply.last = event.seq
            if message.calls:
                _add_call(reply, entry, awaited)
            else:
                stale = message.thinking and reply.built_at < epoch
                reply.said = without_seals(entry) if stale else entry
            continue
        reply = None
        if message.role == "user":
            turns.append(Turn(event.seq, event.seq, entry))
        elif awaited.get(message.call_id):
            turn, position = awaited[message.call_id].pop(0)
            turn.results[position], turn.last = entry, event.seq
        elif whole:
            turns.append(Turn(event.seq, event.seq, _stray_result(entry)))

    spoken = [turn for turn in turns if turn.calls or (turn.said and _has_words(turn.said))]
    may_be_partial = not whole and spoken and spoken[0].entries[0].message.role != "user"
    return spoken[1:] if may_be_partial else spoken


def _step_built_at(event: Event) -> int | None:
    """Return `built_at` if the event is an answered step. Validating each would be slow."""
    if event.event_type != ModelCall.event_type or event.version > ModelCall.version:
        return None
    call = event.payload
    return call.get("built_at") if call.get("purpose") == "step" and not call.get("error") else None


def _answer_to(seq: int, built_at: int, turns: list[Turn]) -> Turn:
    """Open a reply ahead of whatever was logged while the model was answering."""
    place = len(turns)
    while place and turns[place - 1].first > built_at:
        place -= 1
    turns.insert(place, Turn(seq, seq, built_at=built_at))
    return turns[place]


def _add_call(reply: Turn, entry: Entry, awaited: dict[str, list[tuple[Turn, int]]]) -> None:
    call_id = entry.message.calls[0].id
    # Ids are reused in the wild. A result answers the latest reply that used its id.
    twins = [place for place in awaited.get(call_id, []) if place[0] is reply]
    awaited[call_id] = [*twins, (reply, len(reply.calls))]
    reply.calls.append(entry)
    reply.results.append(_NO_RESULT)


def _stray_result(entry: Entry) -> Entry:
    label = remark("Result of an earlier tool call:\n")
    stray = replace(entry, message=Message("user", label.message.text + entry.message.text))
    stray.count(label.tokens, at_worst=label.ceiling)
    return stray


def _has_words(entry: Entry) -> bool:
    text = entry.message.text
    return bool(entry.images or (text and not text.isspace()))


_NO_RESULT = remark(NO_RESULT, Message("tool", is_error=True))


def messages_of(turns: Iterable[Turn]) -> Iterator[tuple[Message, Entry | None]]:
    """Each message, with call ids made legal and unique, and the entry that holds its images."""
    used: set[str] = set()
    for turn in _with_dates_first(turns):
        if not turn.calls:
            assert turn.said is not None
            yield turn.said.message, turn.said
            continue
        calls = [_uniquely_named(entry, used) for entry in turn.calls]
        said = turn.said.message if turn.said else Message("assistant")
        yield (
            Message("assistant", said.text, (), tuple(calls), said.thinking, layout=said.layout),
            None,
        )
        for call, result in zip(calls, turn.results, strict=True):
            given = result.message
            yield given if given.call_id == call.id else replace(given, call_id=call.id), result


def _with_dates_first(turns: Iterable[Turn]) -> list[Turn]:
    """Move each date ahead of the input that it was logged for. A small model answers the last."""
    ordered: list[Turn] = []
    for turn in turns:
        if turn.said and turn.said.is_date:
            place = len(ordered)
            while place and ordered[place - 1].entries[0].message.role == "user":
                place -= 1
            ordered.insert(place, turn)
        else:
            ordered.append(turn)
    return ordered


def _uniquely_named(entry: Entry, used: set[str]) -> Call:
    call = entry.message.calls[0]
    name, attempt = call.id, 0
    while name in used or not _LEGAL_ID.fullmatch(name):
        name, attempt = f"call_{entry.seq}_{attempt}", attempt + 1
    used.add(name)
    return call if name == call.id else replace(call, id=name)
