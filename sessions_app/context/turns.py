"""Puts entries in a legal order, in turns that stay in a context or leave it whole."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from sessions_app.context.entries import Entry, remark, without_seals
from sessions_app.llm.types import Call, Message
from sessions_app.log.event import Event
from sessions_app.log.payloads import ModelCall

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


def arrange(history: Iterable[tuple[Event, Entry | None]], epoch: int, whole: bool) -> list[Turn]:
    """Order the history as a model must read it, which is not always as it was logged.

    Unless the history is `whole`, it may begin in the middle of a turn, whose rest is dropped.
    """
    turns: list[Turn] = []
    reply: Turn | None = None  # The turn that a following text or call belongs to.
    awaited: dict[str, list[tuple[Turn, int]]] = {}

    for event, entry in history:
        if isinstance(event.body, ModelCall) and event.body.is_answered_step:
            reply = _answer_to(event.seq, event.body.built_at, turns)
            awaited.clear()  # The model has read those calls as unanswered; that must not change.
        elif entry is None:
            continue
        elif entry.message.role == "assistant":
            is_call = bool(entry.message.calls)
            if reply is None or (not is_call and reply.entries):
                turns.append(reply := Turn(event.seq, event.seq))
            reply.last = event.seq
            if is_call:
                _add_call(reply, entry, awaited)
            else:
                stale = entry.message.thinking and reply.built_at < epoch
                reply.said = without_seals(entry) if stale else entry
        elif entry.message.role == "tool" and awaited.get(entry.message.call_id):
            turn, position = awaited[entry.message.call_id].pop(0)
            turn.results[position], turn.last = entry, event.seq
            reply = None
        else:
            if entry.message.role == "user":
                turns.append(Turn(event.seq, event.seq, entry))
            elif whole:
                turns.append(Turn(event.seq, event.seq, _stray_result(entry)))
            reply = None

    spoken = [turn for turn in turns if turn.calls or (turn.said and _has_words(turn.said))]
    return spoken if whole else spoken[1:]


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
    reply.results.append(replace(_NO_RESULT))


def _stray_result(entry: Entry) -> Entry:
    label = remark("Result of an earlier tool call:\n")
    return replace(
        entry,
        message=Message("user", label.message.text + entry.message.text),
        tokens=entry.tokens + label.tokens,
        ceiling=entry.ceiling + label.ceiling,
    )


def _has_words(entry: Entry) -> bool:
    return bool(entry.images or entry.message.text.strip())


_NO_RESULT = remark(NO_RESULT, Message("tool", is_error=True))


def messages_of(turns: Iterable[Turn]) -> Iterator[tuple[Message, Entry | None]]:
    """Each message, with call ids made legal and unique, and the entry that holds its images."""
    used: set[str] = set()
    for turn in turns:
        if not turn.calls:
            assert turn.said is not None
            yield turn.said.message, turn.said
            continue
        calls = [_uniquely_named(entry, used) for entry in turn.calls]
        said = turn.said.message if turn.said else Message("assistant")
        yield replace(said, calls=tuple(calls)), None
        for call, result in zip(calls, turn.results, strict=True):
            yield replace(result.message, call_id=call.id), None


def _uniquely_named(entry: Entry, used: set[str]) -> Call:
    call = entry.message.calls[0]
    name, attempt = call.id, 0
    while name in used or not _LEGAL_ID.fullmatch(name):
        name, attempt = f"call_{entry.seq}_{attempt}", attempt + 1
    used.add(name)
    return call if name == call.id else replace(call, id=name)
