"""What a forwarded request held, read back from the log and written to it as changes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import groupby, islice
from typing import Any

from django.db.models import F

from agents_app.gateway.events import GatewayRequest, Kept, MessageRef, Patch, patched
from agents_app.gateway.render import logged_message, with_notes
from sessions_app.context.rebuild import rebuilder
from sessions_app.errors import NotFound
from sessions_app.llm.protocols import protocol_named
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Unreadable
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import PAGE, events_at, read_backwards, rows_of
from sessions_app.models import Session
from sessions_app.values import JsonObject, dumps

REBUILDER = "gateway"
VERSION = 1
CHAT_COMPLETIONS = "openai"
MIN_CHAIN = 50
MAX_LOOK_BACK = 5_000
LARGE_PARAMETER_CHARS = 500

Piece = JsonObject | Event
"""A message, or the event of a note."""


@dataclass(frozen=True)
class LoggedRequest:
    event: Event
    messages: list[MessageRef]
    parameters: JsonObject
    chain: int
    """How many events had to be read for it."""
    origins: dict[str, int] = field(default_factory=dict)
    """For each parameter, the event that holds its value."""
    chars: int = 0
    """The size of the events that were read for it."""

    @property
    def record(self) -> GatewayRequest:
        return self.event.as_a(GatewayRequest)

    @property
    def protocol(self) -> Protocol:
        return protocol_named(self.record.protocol or CHAT_COMPLETIONS)

    @property
    def has_tools(self) -> bool:
        tools_in = partial(self.protocol.history.tools_in, parameters=self.parameters)
        return bool(tools_in([]) or tools_in([ref.shape for ref in self.messages if ref.shape]))


def request_at(session: Session, seq: int) -> LoggedRequest | None:
    """The latest request up to event `seq`, or None if there is none that can be read."""
    chain: list[Event] = []
    for event in read_backwards(session, seq, page_size=64, event_type=GatewayRequest.event_type):
        if chain and event.seq != chain[-1].as_a(GatewayRequest).base:
            continue
        if not isinstance(event.body, GatewayRequest):
            return None
        chain.append(event)
        if event.body.base is None:
            return reduce(partial(extended, session), reversed(chain), None)
    return None


def latest_request_event(session: Session, line: str = "") -> Event | None:
    """Return the event of the latest request of one line, by default the main one."""
    requests = read_backwards(session, session.last_seq, page_size=8, event_type="GATEWAY_REQUEST")
    own = (e for e in islice(requests, MAX_LOOK_BACK) if e.payload.get("line", "") == line)
    return next(own, None)


def extended(session: Session, base: LoggedRequest | None, event: Event) -> LoggedRequest:
    """Return the request that an event's changes make of its base."""
    base, record = base or LoggedRequest(event, [], {}, 0), event.as_a(GatewayRequest)
    messages: list[MessageRef] = []
    for change in record.messages:
        if isinstance(change, Kept):
            messages += base.messages[change.start : change.stop]
        else:
            messages.append(change)
    parameters, chars = base.parameters, base.chars + len(event.stored)
    for holder in events_at(session, sorted(set(record.reused.values()))):
        put = holder.payload.get("parameters", {}).get("put", {})
        reused = {key: value for key, value in put.items() if record.reused.get(key) == holder.seq}
        parameters, chars = parameters | reused, chars + len(holder.stored)
    own = dict.fromkeys(record.parameters.put if record.parameters else (), event.seq)
    parameters, origins = patched(parameters, record.parameters), base.origins | record.reused | own
    return LoggedRequest(event, messages, parameters, base.chain + 1, origins, chars)


def archived_among(session: Session, messages: Sequence[MessageRef]) -> set[int]:
    """The positions of the messages that must be logged afresh, to spare the gateway the archive.

    One that is redacted in part is not among them, since that would bring its words back. Nor
    are those of a conversation that was archived whole, which goes on from the archive.
    """
    rows = rows_of(session).filter(seq__gte=min((ref.first for ref in messages), default=0))
    piecemeal = rows.archived().filter(seq__gt=F("session__archived_through"))
    archived = set(piecemeal.values_list("seq", flat=True))
    erased = set(rows.redacted().values_list("seq", flat=True))
    return {
        position
        for position, ref in enumerate(messages)
        if not archived.isdisjoint(ref.seqs) and erased.isdisjoint(ref.seqs)
    }


def as_changes(
    base: LoggedRequest | None,
    messages: Sequence[MessageRef],
    parameters: JsonObject,
    **details: Any,
) -> GatewayRequest:
    """The event for a request. A message is kept from `base` if it is the very same object.

    A chain of changes starts afresh once it is longer than the request. Reading one therefore
    costs no more than the request did, and writing costs a constant on average.
    """
    if base is None or base.chain >= max(MIN_CHAIN, len(messages)):
        reused = {
            key: base.origins[key]
            for key, value in (base.parameters.items() if base else ())
            if base and parameters.get(key) == value and len(dumps(value)) > LARGE_PARAMETER_CHARS
        }
        rest = Patch.between({}, {k: v for k, v in parameters.items() if k not in reused})
        return GatewayRequest(messages=tuple(messages), parameters=rest, reused=reused, **details)
    positions = {id(ref): position for position, ref in enumerate(base.messages)}
    changes: list[Kept | MessageRef] = []
    # Within a run of kept messages, each has moved by the same distance.
    moves = [
        None if (at := positions.get(id(ref))) is None else at - n for n, ref in enumerate(messages)
    ]
    start = 0
    for move, run in groupby(moves):
        stop = start + len(list(run))
        changes += (
            messages[start:stop] if move is None else [Kept(start=start + move, stop=stop + move)]
        )
        start = stop
    return GatewayRequest(
        base=base.event.seq,
        messages=tuple(changes),
        parameters=Patch.between(base.parameters, parameters),
        **details,
    )


def events_of(session: Session, messages: Iterable[MessageRef]) -> dict[int, Event]:
    """The events of these messages, whole, by `seq`."""
    seqs = [seq for ref in messages for seq in ref.seqs]
    pages = (events_at(session, seqs[start : start + PAGE]) for start in range(0, len(seqs), PAGE))
    return {event.seq: _whole(event) for page in pages for event in page}


def forwarded_request(session: Session, seq: int) -> JsonObject:
    """The body that was forwarded for the request at event `seq`, masked."""
    layout = request_at(session, seq)
    if layout is None:
        raise NotFound(f"Event {seq} is not a forwarded request that can be read.")
    events = events_of(session, layout.messages)
    return body_of(layout, (piece_of(ref, events) for ref in layout.messages))


def piece_of(ref: MessageRef, events: Mapping[int, Event]) -> Piece:
    return events[ref.first] if ref.is_note and not ref.unseen else logged_message(ref, events)


def body_of(request: LoggedRequest, pieces: Iterable[Piece]) -> JsonObject:
    messages = with_notes(pieces, alternating=request.record.alternating)
    return request.protocol.history.join(messages, request.parameters)


@rebuilder(REBUILDER, VERSION)
def _rebuild(session: Session, call: ModelCall) -> JsonObject:
    return forwarded_request(session, call.inputs["request"])


def _whole(event: Event) -> Event:
    """Read an event's blob, if it can. A lost one must not stop a conversation."""
    try:
        return blobs.whole(event)
    except Unreadable:
        return event
