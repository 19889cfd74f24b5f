"""Finds the events into which the console itself copied an event's words.

Apart from a shared blob, a copy is known by structure, so it is found from a tombstone too.
"""

import re
from collections.abc import Iterable, Iterator

from agents_app.events import Trigger
from agents_app.gateway.events import GatewayReply, GatewayRequest, MessageRef
from agents_app.rehearsal.erasure import rehearsed_from, settings_rehearsed
from agents_app.review.events import FindingRaised
from agents_app.triggers.watch import trigger_id, trigger_id_prefix
from harness_site.redaction.places import Place, events_in
from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, OrderRetired, RunEnded, ToolCall, ToolResult
from sessions_app.log.read import events_by_id, read_events
from sessions_app.log.registry import PAYLOAD_TYPES
from sessions_app.models import BlobReference, EventRow, Session

_LOOKED_UP = re.compile(r"^\[(?:Event|seq) (\d{1,18}),", re.MULTILINE)
"""How `read_event` and `search_history` head what they quote."""


def with_copies(places: Iterable[Place]) -> set[Place]:
    """The places, their copies, the copies of those, and what any of them was copied from."""
    found, fresh = set(), set(places)
    while fresh:
        found |= fresh
        fresh = {
            place
            for session, events in events_in(fresh)
            for find in _FINDERS
            for place in find(session, events)
        } - found
    return found


def _in_forks_and_imports(session: Session, events: list[Event]) -> Iterator[Place]:
    """Find copies by id, type and time: two clients may use one id, but not at one time."""
    wanted = {(e.event_id, e.event_type, e.occurred_at or e.timestamp) for e in events}
    rows = EventRow.objects.filter(
        session__in=Session.objects.values("pk"), event_id__in=[e.event_id for e in events]
    )
    columns = ("session_id", "seq", "event_id", "event_type", "occurred_at", "timestamp")
    for session_id, seq, event_id, event_type, occurred_at, timestamp in rows.values_list(*columns):
        if (event_id, event_type, occurred_at or timestamp) in wanted:
            yield Place(session_id, seq)


def _sharing_a_blob(session: Session, events: list[Event]) -> Iterator[Place]:
    """Find the events with the same blobs, since a blob stays while any event points to it."""
    own = BlobReference.objects.filter(session=session, seq__in=[event.seq for event in events])
    rows = BlobReference.objects.filter(sha256__in=own.values("sha256"))
    return map(Place._make, rows.values_list("session_id", "seq"))


def _along_causes(session: Session, events: list[Event]) -> Iterator[Place]:
    repeaters = [name for name, each in PAYLOAD_TYPES.items() if each.repeats_cause]
    causes = [e.caused_by for e in events if e.caused_by and e.event_type in repeaters]
    ids = [event.event_id for event in events]
    effects = read_events(session, events[0].seq, event_type__in=repeaters, caused_by__in=ids)
    for event in (*events_by_id(session, causes).values(), *effects):
        yield Place(session.pk, event.seq)


def _of_standing_orders(session: Session, events: list[Event]) -> Iterator[Place]:
    """Find every copy of an order, and its retirement, which are correlated by the order's id."""
    bodies = (event.body for event in events)
    ids = [b.order_id for b in bodies if isinstance(b, Feedback | OrderRetired) and b.order_id]
    rows = EventRow.objects.filter(correlation_id__in=ids, slot__startswith="order:")
    return map(Place._make, rows.values_list("session_id", "seq"))


def _of_verdicts(session: Session, events: list[Event]) -> Iterator[Place]:
    """Find a run's `verdict` call and its ending, which spells out the call's arguments."""

    def has_verdict(event: Event) -> bool:
        if isinstance(event.body, RunEnded):
            return event.body.verdict is not None
        return isinstance(event.body, ToolCall) and event.body.name == "verdict"

    runs = [event.run_id for event in events if event.run_id and has_verdict(event)]
    of_runs = read_events(session, run_id__in=runs, event_type__in=("TOOL_CALL", "RUN_ENDED"))
    return (Place(session.pk, event.seq) for event in of_runs if has_verdict(event))


def triggers_from(sessions: Iterable[Session]) -> Iterator[Place]:
    """Find the triggers that passed on these sessions' events to the agents that watch them."""
    for session in sessions:
        fired = EventRow.objects.filter(
            event_type=Trigger.event_type, event_id__startswith=trigger_id_prefix(session)
        )
        yield from map(Place._make, fired.values_list("session_id", "seq"))


def _in_triggers(session: Session, events: list[Event]) -> Iterator[Place]:
    """Find triggers between agents and their causes, whose payloads the triggers carry."""
    fired = EventRow.objects.filter(
        event_type=Trigger.event_type,
        event_id__in=[trigger_id(session, event) for event in events],
    )
    yield from map(Place._make, fired.values_list("session_id", "seq"))
    for event in events:
        if isinstance(event.body, Trigger) and event.body.source and event.caused_by:
            cause = EventRow.objects.filter(
                session__name=event.body.session or event.body.source, event_id=event.caused_by
            )
            yield from map(Place._make, cause.values_list("session_id", "seq"))


def _in_later_quotes(session: Session, events: list[Event]) -> Iterator[Place]:
    seqs = {event.seq for event in events}
    types = [each.event_type for each in (ToolResult, GatewayRequest, GatewayReply, FindingRaised)]
    for later in read_events(session, events[0].seq, event_type__in=types):
        if not seqs.isdisjoint(_quoted_by(later)):
            yield Place(session.pk, later.seq)


def _quoted_by(event: Event) -> Iterable[int]:
    match event.body:
        case ToolResult(paged=True, text=text):
            return map(int, _LOOKED_UP.findall(text))
        case GatewayRequest(messages=messages) | GatewayReply(messages=messages):
            worded = (m for m in messages if isinstance(m, MessageRef) and (m.patch or m.shape))
            return (seq for message in worded for seq in message.seqs)
        case FindingRaised(seqs=seqs):
            return seqs
    return ()


def _in_rehearsals(session: Session, events: list[Event]) -> Iterator[Place]:
    """Find what a model replied when it was shown the events again, since it may quote them."""
    yield from map(Place._make, rehearsed_from(session, events[0].seq))
    yield from map(Place._make, settings_rehearsed(session, events))


_FINDERS = (
    _in_forks_and_imports,
    _sharing_a_blob,
    _along_causes,
    _of_standing_orders,
    _of_verdicts,
    _in_triggers,
    _in_later_quotes,
    _in_rehearsals,
)
