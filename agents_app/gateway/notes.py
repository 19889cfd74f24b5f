"""Decides which of the operator's words go with a request, and where in its history."""

from collections.abc import Sequence

from agents_app.events import ApprovalDecided
from agents_app.gateway.alignment import place_notes
from agents_app.gateway.events import MessageRef
from agents_app.gateway.lines import BaseRequest
from agents_app.gateway.request import ClientRequest
from agents_app.gateway.request_cache import latest_request
from agents_app.gateway.request_log import events_of
from memory_app.events import PINNED, MemoriesPinned, MemoriesRecalled, MemoryWithdrawn
from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, OrderRetired
from sessions_app.log.read import read_events, rows_of
from sessions_app.models import Session

MEMORY_NOTES = [each.event_type for each in (MemoriesRecalled, MemoriesPinned, MemoryWithdrawn)]
_NEWS = ("FEEDBACK", "ORDER_RETIRED", "APPROVAL_DECIDED", *MEMORY_NOTES)


def notes_for(
    session: Session, request: ClientRequest, base: BaseRequest
) -> dict[int, list[MessageRef]]:
    """Return what goes before each position of the request's history."""
    since, inherited = _starting_point(session, base)
    has = {ref.first for ref in base.messages if not ref.gist}
    news = [
        event
        for event in (*inherited, *read_events(session, since, event_type__in=_NEWS))
        if event.seq not in has and _is_for(event, base)
    ]
    # An order that came and went between two requests is not worth a word.
    placed = {event.slot for event in news if isinstance(event.body, Feedback)}
    moot = {event.slot for event in news if isinstance(event.body, OrderRetired)} & placed
    replaced = [event.seq for event in news if event.slot == PINNED][:-1]
    due = (event.seq for event in news if event.slot not in moot and event.seq not in replaced)
    pending = [MessageRef(first=seq, last=seq) for seq in due]

    if not (has or pending):
        return {}
    roles = [message.role for message in request.messages]
    notes = place_notes(roles, base.messages, base.repeats, pending)
    cleared = _trimmed_recalls(session, base)
    if any(read_events(session, since, event_type="RESET")):
        earlier = (n for run in notes.values() for n in run if n.first < since and not n.unseen)
        cleared |= _cleared_by_reset(list(events_of(session, earlier).values()))
    return {at: [n for n in run if n.first not in cleared] for at, run in notes.items()}


def _trimmed_recalls(session: Session, base: BaseRequest) -> set[int]:
    """Return the recalls that stood before a message which the client has since dropped."""
    held, orphans, is_dropped = set(base.repeats.values()), [], False
    last = len(base.layout.messages) if base.layout else 0  # A retry lacks only the reply.
    for position in reversed(range(min(last, len(base.messages)))):
        if (ref := base.messages[position]).gist:
            is_dropped = position not in held
        elif is_dropped:
            orphans.append(ref.first)
    if not orphans:
        return set()
    recalls = rows_of(session).filter(seq__in=orphans, event_type=MemoriesRecalled.event_type)
    return set(recalls.values_list("seq", flat=True))


def _starting_point(session: Session, base: BaseRequest) -> tuple[int, list[Event]]:
    """Return the `seq` after which notes are new to this line, and those that it inherits.

    An aside that becomes the main line takes the old one's, which no model may have read yet.
    """
    if base.layout and base.is_in_its_line:
        return base.layout.event.seq, []
    if base.aside or (main := latest_request(session)) is None:
        return 0, []
    notes = (ref for ref in main.messages if ref.is_note and not ref.unseen)
    return main.event.seq, list(events_of(session, notes).values())


def _is_for(event: Event, base: BaseRequest) -> bool:
    """Feedback and recalls are for the main line. Orders and pins are for all but side calls."""
    if isinstance(decided := event.body, ApprovalDecided):
        is_its_call = base.layout is not None and event.run_id == base.layout.event.run_id
        has_words = decided.decision == "approved" and (decided.edited or bool(decided.comment))
        return is_its_call and base.is_in_its_line and has_words
    if event.body is None or base.aside == "side call":
        return False
    if isinstance(event.body, MemoryWithdrawn) and base.is_in_its_line:
        return True
    return base.aside is None or event.slot is not None


def _cleared_by_reset(notes: Sequence[Event]) -> set[int]:
    """Return all but the standing orders that are still in force."""
    retired = {event.slot for event in notes if isinstance(event.body, OrderRetired)}
    return {event.seq for event in notes if event.slot is None or event.slot in retired}
