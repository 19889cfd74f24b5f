"""Logs what is new in a client's history, and puts together the history that the model gets."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from agents_app.gateway.events import MessageRef
from agents_app.gateway.lines import BaseRequest
from agents_app.gateway.notes import notes_for
from agents_app.gateway.render import masked, plain_message, resent_message, with_notes
from agents_app.gateway.request import (
    MAX_TOOLS_BYTES,
    RESULT_ROLES,
    SYSTEM_ROLES,
    TOOL_LISTS,
    ClientMessage,
    ClientRequest,
)
from agents_app.gateway.request_log import (
    CHAT_COMPLETIONS,
    Piece,
    archived_among,
    as_changes,
    events_of,
)
from agents_app.gateway.shapes import shape_of, steady_part
from sessions_app.log.append import append
from sessions_app.log.event import Draft, Event, new_id
from sessions_app.log.packing import stored_form
from sessions_app.log.payloads import Instructions, Observation, SystemAction
from sessions_app.log.read import events_at, read_backwards
from sessions_app.log.registry import Payload
from sessions_app.masking.mask import secrets_version
from sessions_app.memo import by_content
from sessions_app.models import Session
from sessions_app.values import JsonObject, dumps

RECENT_INSTRUCTIONS = 8
"""How many of the session's prompts a request's own is looked for among."""
SMALL_TOOLS_CHARS = 2_000
"""Tools that take more are logged only with the instructions at which they changed."""


class HistoryWriter:
    """Logs one request. Use it under the session's lock."""

    def __init__(
        self, session: Session, request: ClientRequest, precedent: BaseRequest, actor: str
    ) -> None:
        self.session = session
        self.request = request
        self.base = precedent
        self.actor = actor
        self.run_id, self.step = self._place_in_run()
        self.occurred_at: int | None = None
        """When the request was made, if that was not just now."""
        self.logged_already: Mapping[int, MessageRef] = {}
        """By position, the new messages that reached the log in another way."""
        self.layout: list[MessageRef] = []
        """The request's messages and notes, once it is written."""

    def write(
        self,
        parameters: JsonObject,
        *,
        alternating: bool,
        asked_for: str = "",
        log_notes: Callable[["HistoryWriter"], None] = lambda writer: None,
    ) -> tuple[Event, list[JsonObject]]:
        """Return the request's event, and the messages to forward.

        `log_notes` is called between the client's new messages and the request's own event.
        """
        base, sent, shown = self.base.layout, self.request.messages, _masked_parameters(parameters)
        self._log_revision()
        spans = self._log_messages(shown)
        log_notes(self)
        notes = notes_for(self.session, self.request, self.base)
        added = [note for run in notes.values() for note in run]
        events = self._resendable([*added, *[ref for ref in spans if ref.replaces]])
        own = self._described(spans, events)

        layout = self.layout = list(own)
        pieces: list[Piece] = [
            resent_message(ref, events, message.sent) if ref.replaces else message.sent
            for ref, message in zip(own, sent, strict=True)
        ]
        for place in sorted(notes, reverse=True):
            layout[place:place] = run = [note for note in notes[place] if note.first in events]
            pieces[place:place] = [
                resent_message(note, events) if note.unseen else events[note.first] for note in run
            ]

        messages = with_notes(pieces, alternating=alternating)
        if base and self.base.is_in_its_line and not asked_for:
            before = (base.messages, base.parameters, base.record.alternating)
            if before == (layout, shown, alternating):
                return base.event, messages  # A retry needs no event of its own.
        protocol = self.request.protocol.name
        record = as_changes(
            base,
            layout,
            shown,
            alternating=alternating,
            step=self.step,
            protocol="" if protocol == CHAT_COMPLETIONS else protocol,
            line=self.base.line,
            aside=self.base.aside,
            asked_for=asked_for,
        )
        return self._log(record)[0], messages

    def _place_in_run(self) -> tuple[str, int]:
        """Return the run and the step. A run is one answer to the user, with its tool calls."""
        base, sent, last = self.base.layout, self.request.messages, self.request.last_input
        goes_on = bool(self.base.repeats or self.request.continues)
        if base and base.event.run_id and goes_on and self.base.is_in_its_line:
            is_after_a_denial = any(ref.unseen for ref in self.base.messages[len(base.messages) :])
            if last in self.base.repeats or not sent:
                return base.event.run_id, base.record.step + is_after_a_denial
            if sent[last].role in RESULT_ROLES:
                return base.event.run_id, base.record.step + 1
        return new_id(), 1

    def _log_revision(self) -> None:
        """Say so if the history is not the earlier one with more at its end."""
        base, earlier, repeats = self.base.layout, self.base.messages, self.base.repeats
        if base is None or not self.base.is_in_its_line or self.request.continues:
            return
        kept = set(repeats.values())
        if len(self.request.messages) - 1 in repeats:
            kept.add(len(earlier) - 1)  # A retry lacks the reply, but has not removed it.
        gone = (earlier[at] for at in sorted(set(range(len(earlier))) - kept))
        seqs = [ref.first for ref in gone if not ref.is_note]
        # New instructions have an event of their own, and are no revision.
        replaced = {e.seq for e in events_at(self.session, seqs[:100]) if e.slot == "instructions"}
        removed = sum(seq not in replaced for seq in seqs)
        inner = range(self.request.preamble, max(repeats, default=0))
        inserted = len(set(inner).difference(repeats))
        if removed or inserted:
            deed = "rewrote its history" if inserted else "cut its history"
            deed = deed if self.base.is_followed else "started another branch"
            details = {"removed": removed, "added": inserted}
            self._log(SystemAction(action=f"The client {deed}", details=details))

    def _log_messages(self, parameters: JsonObject) -> list[MessageRef]:
        """Log the messages that are new, and return where each of the history's is."""
        sent, preamble = self.request.messages, self.request.preamble
        prompt = self._log_instructions(parameters)
        earlier = self.base.messages
        spans = {place: earlier[at] for place, at in self.base.repeats.items()}
        spans |= self.logged_already
        fresh = {n: _payloads(sent[n]) for n in range(preamble, len(sent)) if n not in spans}
        logged = iter(self._log(*(payload for each in fresh.values() for payload in each)))
        for place, payloads in fresh.items():
            own = list(islice(logged, len(payloads)))
            spans[place] = MessageRef(first=own[0].seq, last=own[-1].seq)
        for place in range(preamble):
            spans.setdefault(place, MessageRef(first=prompt, last=prompt))
        return [spans[place] for place in range(len(sent))]

    def _resendable(self, refs: list[MessageRef]) -> dict[int, Event]:
        """Return the events of what the gateway adds. Unseen exchanges come all or not at all."""
        events = events_of(self.session, (ref for ref in refs if not (ref.unseen or ref.replaces)))
        rebuilt = [ref for ref in refs if ref.unseen or ref.replaces]
        if (
            rebuilt
            and all(ref.shape for ref in rebuilt)
            and not archived_among(self.session, rebuilt)
        ):
            theirs = events_of(self.session, rebuilt)
            if all(event.is_whole for event in theirs.values()):
                return events | theirs
        return events

    def _described(self, spans: list[MessageRef], resent: Mapping[int, Event]) -> list[MessageRef]:
        """Return the references, with the shape of each message that has changed its form."""
        reworded = {
            place: ref
            for place, (ref, message) in enumerate(zip(spans, self.request.messages, strict=True))
            if (ref.first not in resent if ref.replaces else ref.exact != message.exact)
        }
        events, described = events_of(self.session, reworded.values()), list(spans)
        for place, ref in reworded.items():
            message, own = self.request.messages[place], [events[seq] for seq in ref.seqs]
            # The client still has redacted words, and must not bring them back.
            is_needless = any(event.redacted for event in own) or plain_message(own) == message.sent
            shape = None if is_needless else shape_of(message.sent, own)
            described[place] = MessageRef(
                first=ref.first, last=ref.last, gist=message.gist, exact=message.exact, shape=shape
            )
        return described

    def _log_instructions(self, parameters: JsonObject) -> int:
        """Log the opening system messages and the tools, if they changed. Return their `seq`."""
        base, request = self.base.layout, self.request
        has_same_tools = (
            base is not None
            and base.has_tools == bool(request.tools)
            and all(base.parameters.get(k) == parameters.get(k) for k in ("tools", "functions"))
        )
        opening = [self.base.repeats.get(place) for place in range(request.preamble)]
        if has_same_tools and opening and None not in opening:
            return self.base.messages[opening[0] or 0].first

        tools = () if has_same_tools else request.tools
        wanted = stored_form(Instructions(text=request.instructions, tools=tools))
        earlier = self._earlier_instructions()
        for event in earlier:
            is_same_text = steady_part(event.payload["text"]) == steady_part(wanted["text"])
            if is_same_text and (
                has_same_tools or event.payload.get("tools") == wanted.get("tools")
            ):
                return event.seq
        if not (earlier or request.preamble or request.tools):
            return 0
        is_large = len(dumps(parameters.get("tools"))) > SMALL_TOOLS_CHARS
        instructions = Instructions(
            text=request.instructions, tools=tools if is_large else request.tools
        )
        return self._log(instructions)[0].seq

    def _earlier_instructions(self) -> list[Event]:
        """Return the line's own prompt or, for a new line, those that it may share with another."""
        if self.base.is_in_its_line:
            first = events_at(self.session, [ref.first for ref in self.base.messages[:1]])
            if own := [event for event in first if event.slot == "instructions"]:
                return own
        count = RECENT_INSTRUCTIONS if self.base.line else 1
        logged = read_backwards(self.session, self.session.last_seq, 0, count, slot="instructions")
        return list(islice(logged, count))

    def _log(self, *payloads: Payload) -> list[Event]:
        run_id, time = self.run_id, self.occurred_at
        drafts = (
            Draft(p, run_id=run_id, correlation_id=run_id, occurred_at=time) for p in payloads
        )
        return append(self.session, *drafts, actor=self.actor) if payloads else []


def _masked_parameters(parameters: JsonObject) -> JsonObject:
    if "tools" not in parameters:
        return masked(parameters)
    return masked(parameters | {"tools": None}) | _masked_tools(
        parameters["tools"], secrets_version()
    )


@by_content(TOOL_LISTS, MAX_TOOLS_BYTES)
def _masked_tools(tools: Any, version: object) -> JsonObject:
    return masked({"tools": tools})


def _payloads(message: ClientMessage) -> list[Payload]:
    if message.role in SYSTEM_ROLES:
        # In mid-conversation it adds to the instructions, and must not take their place.
        return [Observation(text=message.payloads[0].content(), source=f"a {message.role} message")]
    return message.payloads
