"""What a forwarded request held, read back from the log and written to it as changes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from agents_app.gateway.events import GatewayRequest, Kept, MessageRef, Patch, patched
from agents_app.gateway.render import plain_message, with_notes
from sessions_app.context.rebuild import rebuilder
from sessions_app.errors import NotFound
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Unreadable
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import PAGE, events_at, read_backwards, rows_of
from sessions_app.models import Session
from sessions_app.values import JsonObject

REBUILDER = "gateway"
VERSION = 1
MIN_CHAIN = 50


@dataclass(frozen=True)
class LoggedRequest:
    event: Event
    messages: list[MessageRef]
    parameters: JsonObject
    chain: int
    """How many events had to be read for it."""

    @property
    def record(self) -> GatewayRequest:
        return self.event.as_a(GatewayRequest)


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
            return _replayed(chain[::-1])
    return None


def archived_among(session: Session, messages: Sequence[MessageRef]) -> set[int]:
    """The positions of the messages that must be logged afresh, to spare the gateway the archive.

    One that is redacted in part is not among them, since that would bring its words back.
    """
    rows = rows_of(session).filter(seq__gte=min((held.first for held in messages), default=0))
    archived = set(rows.archived().values_list("seq", flat=True))
    erased = set(rows.redacted().values_list("seq", flat=True))
    return {
        position
        for position, held in enumerate(messages)
        if not archived.isdisjoint(held.seqs) and erased.isdisjoint(held.seqs)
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
        return GatewayRequest(
            messages=tuple(messages), parameters=Patch.between({}, parameters), **details
        )
    positions = {id(held): position for position, held in enumerate(base.messages)}
    changes: list[Kept | MessageRef] = []
    for held in messages:
        if (position := positions.get(id(held))) is None:
            changes.append(held)
        elif changes and isinstance(last := changes[-1], Kept) and last.stop == position:
            changes[-1] = Kept(start=last.start, stop=position + 1)
        else:
            changes.append(Kept(start=position, stop=position + 1))
    return GatewayRequest(
        base=base.event.seq,
        messages=tuple(changes),
        parameters=Patch.between(base.parameters, parameters),
        **details,
    )


def events_of(session: Session, messages: Iterable[MessageRef]) -> dict[int, Event]:
    """The events of these messages, whole, by `seq`."""
    seqs = [seq for held in messages for seq in held.seqs]
    pages = (events_at(session, seqs[start : start + PAGE]) for start in range(0, len(seqs), PAGE))
    return {event.seq: _whole(event) for page in pages for event in page}


def forwarded_request(session: Session, seq: int) -> JsonObject:
    """The body that was forwarded for the request at event `seq`, masked."""
    layout = request_at(session, seq)
    if layout is None:
        raise NotFound(f"Event {seq} is not a forwarded request that can be read.")
    events = events_of(session, layout.messages)
    pieces = (
        events[held.first]
        if held.is_note
        else patched(plain_message([events[seq] for seq in held.seqs]), held.patch)
        for held in layout.messages
    )
    messages = with_notes(pieces, alternating=layout.record.alternating)
    return layout.parameters | {"messages": messages}


@rebuilder(REBUILDER, VERSION)
def _rebuild(session: Session, call: ModelCall) -> JsonObject:
    return forwarded_request(session, call.inputs["request"])


def _replayed(chain: Sequence[Event]) -> LoggedRequest:
    messages: list[MessageRef] = []
    parameters: JsonObject = {}
    for event in chain:
        record, earlier, messages = event.as_a(GatewayRequest), messages, []
        for change in record.messages:
            messages += (
                earlier[change.start : change.stop] if isinstance(change, Kept) else [change]
            )
        parameters = patched(parameters, record.parameters)
    return LoggedRequest(chain[-1], messages, parameters, len(chain))


def _whole(event: Event) -> Event:
    """A lost blob must not stop a conversation. `harness verify` is what reports it."""
    try:
        return blobs.whole(event)
    except Unreadable:
        return event
