"""Logs what is new in a client's history, and adds the operator's notes to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from agents_app.gateway.alignment import align, place_notes
from agents_app.gateway.events import MessageRef, Patch
from agents_app.gateway.render import masked, plain_message, shown_message, with_notes
from agents_app.gateway.request import RESULT_ROLES, SYSTEM_ROLES, ClientMessage, ClientRequest
from agents_app.gateway.request_log import (
    LoggedRequest,
    archived_among,
    as_changes,
    events_of,
    request_at,
)
from sessions_app.log.append import append
from sessions_app.log.event import Draft, Event, new_id
from sessions_app.log.packing import stored_form
from sessions_app.log.payloads import (
    Feedback,
    Instructions,
    ModelCall,
    Observation,
    OrderRetired,
    SystemAction,
)
from sessions_app.log.read import read_backwards, read_events, rows_of
from sessions_app.log.registry import Payload
from sessions_app.models import Session
from sessions_app.values import JsonObject


@dataclass(frozen=True)
class BaseRequest:
    """The earlier request that a new one is compared with."""

    layout: LoggedRequest | None = None
    messages: list[MessageRef] = field(default_factory=list)
    """Those that it held, and then its reply."""
    repeats: dict[int, int] = field(default_factory=dict)
    """From a position in the new history to the same message's in `messages`."""


def replies_to(session: Session, request: Event) -> list[MessageRef]:
    """The unarchived replies to a request: several, if the client sent it again."""
    calls = read_events(
        session,
        request.seq,
        event_type="MODEL_CALL",
        caused_by=request.event_id,
        archived=False,
    )
    inputs = (call.body.inputs for call in calls if isinstance(call.body, ModelCall))
    return [MessageRef(**each["reply"]) for each in inputs if "reply" in each]


def find_base_request(session: Session, gists: Sequence[str], related: set[int]) -> BaseRequest:
    """Of the latest request and the related ones, that which shares most with the history."""
    latest = request_at(session, session.last_seq)
    older = related - {latest.event.seq} if latest else related
    earlier = (request_at(session, seq) for seq in sorted(older, reverse=True))
    found = []
    for layout in filter(None, (latest, *earlier)):
        replies = replies_to(session, layout.event)
        taken = [reply for reply in replies if reply.gist in gists] or replies
        messages = layout.messages + taken[-1:]
        found.append(BaseRequest(layout, messages, align(messages, gists)))
    best = max(found, key=lambda precedent: len(precedent.repeats), default=BaseRequest())
    if best.layout is latest:
        return best  # Archiving leaves its messages alone.
    archived = archived_among(session, best.messages)
    at_hand = {new: old for new, old in best.repeats.items() if old not in archived}
    return replace(best, repeats=at_hand)


class HistoryWriter:
    """Logs one request. Use it under the session's lock."""

    def __init__(
        self, session: Session, request: ClientRequest, precedent: BaseRequest, actor: str
    ) -> None:
        self.session = session
        self.request = request
        self.precedent = precedent
        self.actor = actor
        self.run_id, self.step = self._place_in_run()

    def write(self, parameters: JsonObject, *, alternating: bool) -> tuple[Event, list[JsonObject]]:
        """Return the request's event, and the messages to forward."""
        base, sent = self.precedent.layout, self.request.messages
        notes = self._notes()
        self._log_revision()
        own = self._log_messages()

        layout: list[MessageRef] = []
        pieces: list[JsonObject | Event] = []
        events = events_of(self.session, (note for run in notes.values() for note in run))
        for place in range(len(sent) + 1):
            for note in notes.get(place, ()):
                layout.append(note)
                pieces.append(events[note.first])
            if place < len(sent):
                layout.append(own[place])
                pieces.append(sent[place].sent)

        shown = masked(parameters)
        before = base and (base.messages, base.parameters, base.record.alternating)
        if base and before == (layout, shown, alternating):
            event = base.event
        else:
            [event] = self._log(
                as_changes(base, layout, shown, alternating=alternating, step=self.step)
            )
        return event, with_notes(pieces, alternating=alternating)

    def _place_in_run(self) -> tuple[str, int]:
        """A run is one answer to the user, with the tool calls on the way to it."""
        base, sent = self.precedent.layout, self.request.messages
        if base and base.event.run_id and self.precedent.repeats:
            if len(sent) - 1 in self.precedent.repeats:
                return base.event.run_id, base.record.step
            if sent[-1].role in RESULT_ROLES:
                return base.event.run_id, base.record.step + 1
        return new_id(), 1

    def _notes(self) -> dict[int, list[MessageRef]]:
        base = self.precedent.layout
        since = base.event.seq if base else 0
        news = list(read_events(self.session, since, event_type__in=("FEEDBACK", "ORDER_RETIRED")))
        # An order that came and went between two requests is not worth a word.
        placed = {event.slot for event in news if isinstance(event.body, Feedback)}
        moot = {event.slot for event in news if isinstance(event.body, OrderRetired)} & placed
        pending = [
            MessageRef(first=e.seq, last=e.seq) for e in news if e.body and e.slot not in moot
        ]

        roles = [message.role for message in self.request.messages]
        notes = place_notes(roles, self.precedent.messages, self.precedent.repeats, pending)
        if rows_of(self.session).filter(seq__gt=since, event_type="RESET").exists():
            earlier = (note for run in notes.values() for note in run if note.first < since)
            cleared = _cleared_by_reset(list(events_of(self.session, earlier).values()))
            notes = {at: [n for n in run if n.first not in cleared] for at, run in notes.items()}
        return notes

    def _log_revision(self) -> None:
        """Say so if the history is not the earlier one with more at its end."""
        base, earlier, repeats = (
            self.precedent.layout,
            self.precedent.messages,
            self.precedent.repeats,
        )
        if base is None:
            return
        sent, kept = self.request.messages, set(repeats.values())
        if len(sent) - 1 in repeats:
            kept.add(len(base.messages))  # A retry lacks the reply, but has not removed it.
        missing = (held for at, held in enumerate(earlier) if at not in kept and not held.is_note)
        seqs = [held.first for held in missing]
        # New instructions have an event of their own, and are no revision.
        briefings = rows_of(self.session).filter(seq__in=seqs[:100], slot="instructions")
        replaced = set(briefings.values_list("seq", flat=True))
        removed = sum(seq not in replaced for seq in seqs)
        inner = range(self.request.preamble, max(repeats, default=0))
        inserted = sum(place not in repeats for place in inner)
        if removed or inserted:
            action = "The client rewrote its history" if inserted else "The client cut its history"
            self._log(SystemAction(action=action, details={"removed": removed, "added": inserted}))

    def _log_messages(self) -> list[MessageRef]:
        sent, preamble = self.request.messages, self.request.preamble
        briefing = self._log_instructions()
        earlier = {
            place: self.precedent.messages[at] for place, at in self.precedent.repeats.items()
        }
        fresh = {n: _payloads(sent[n]) for n in range(preamble, len(sent)) if n not in earlier}
        logged = iter(self._log(*(payload for each in fresh.values() for payload in each)))

        spans = dict(earlier)
        for place, payloads in fresh.items():
            own = list(islice(logged, len(payloads)))
            spans[place] = MessageRef(first=own[0].seq, last=own[-1].seq)
        for place in range(preamble):
            spans.setdefault(place, MessageRef(first=briefing, last=briefing))

        reworded = {place: held for place, held in spans.items() if held.exact != sent[place].exact}
        events = events_of(self.session, reworded.values())
        for place, held in reworded.items():
            message = sent[place]
            own = [events[seq] for seq in held.seqs]
            patch = Patch.between(plain_message(own), shown_message(message.sent))
            if any(event.redacted for event in own):
                patch = None  # The client still has the words, and must not bring them back.
            details = {"gist": message.gist, "exact": message.exact, "patch": patch}
            spans[place] = held.model_copy(update=details)
        return [spans[place] for place in range(len(sent))]

    def _log_instructions(self) -> int:
        """Log the opening system messages and the tools, if they changed. Return their `seq`."""
        opening = self.request.messages[: self.request.preamble]
        text = "\n\n".join(message.payloads[0].content() for message in opening)
        wanted = Instructions(text=text, tools=self.request.tools)
        found = read_backwards(
            self.session, self.session.last_seq, page_size=1, slot="instructions"
        )
        latest = next(found, None)
        if latest and latest.payload == stored_form(wanted):
            return latest.seq
        return self._log(wanted)[0].seq if latest or opening or wanted.tools else 0

    def _log(self, *payloads: Payload) -> list[Event]:
        drafts = (Draft(each, run_id=self.run_id, correlation_id=self.run_id) for each in payloads)
        return append(self.session, *drafts, actor=self.actor) if payloads else []


def _payloads(message: ClientMessage) -> list[Payload]:
    if message.role in SYSTEM_ROLES:
        # In mid-conversation it adds to the instructions, and must not take their place.
        return [Observation(text=message.payloads[0].content(), source=f"a {message.role} message")]
    return message.payloads


def _cleared_by_reset(notes: Sequence[Event]) -> set[int]:
    """All but the standing orders that are still in force."""
    retired = {event.slot for event in notes if isinstance(event.body, OrderRetired)}
    return {event.seq for event in notes if event.slot is None or event.slot in retired}
