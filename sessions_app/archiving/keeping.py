"""Says which events may be archived: those that are old, and that no agent's next step reads."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from django.core.exceptions import ImproperlyConfigured
from django.db.models import Q

from sessions_app.context.projection import ContextTooLarge, project
from sessions_app.context.window import load_window
from sessions_app.log.event import Event
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.read import rows_of
from sessions_app.log.rows import EventRows
from sessions_app.models import Session
from sessions_app.work.consumers import unconsumed

Keeper = Callable[[Session], Q]

LEAST_IDLE_NANOSECONDS = 86_400 * 10**9

_keepers: list[Keeper] = [unconsumed]


def keeper(function: Keeper) -> Keeper:
    """Register a function that picks the rows of a session that must stay in the database."""
    if function in _keepers:
        raise ImproperlyConfigured(f"The keeper {function} is registered twice.")
    _keepers.append(function)
    return function


def newest(session: Session, count: int, **where: object) -> Q:
    """Select the latest `count` events that match `where`, for a keeper to return."""
    rows = rows_of(session).filter(**where).order_by("-seq")
    return Q(seq__in=list(rows.values_list("seq", flat=True)[:count]))


def archivable(session: Session, before: int) -> EventRows:
    """The rows that may be archived: stored before `before`, in nanoseconds, and kept by no one.

    Events past `session.last_seq` are left out.
    """
    rows = rows_of(session).filter(seq__lte=session.last_seq, timestamp__lt=before)
    rows = rows.in_database().unredacted()
    # The context comes last because it costs most, and an idle session seldom gets that far.
    for keep in (*_keepers, *([] if _is_over(session, before) else [_context])):
        if not rows.exists():
            break
        rows = rows.exclude(keep(session))
    return rows


def _is_over(session: Session, before: int) -> bool:
    """Whether the session has no live context: no agent, and no client that still writes to it."""
    if session.agent:
        return False
    idle_since = min(before, time.time_ns() - LEAST_IDLE_NANOSECONDS)
    written = rows_of(session).filter(origin="live", timestamp__gte=idle_since)
    return not written.exists()


def _context(session: Session) -> Q:
    """Select every event that building the context reads, which is more than it shows."""
    window = load_window(session, session.last_seq)
    reached = session.last_seq + 1

    def noting_reach() -> Iterator[Event]:
        nonlocal reached
        for event in window.recent:
            if isinstance(event, ArchivedEvent):
                return  # The session was over, and has been taken up again.
            reached = event.seq
            yield event

    with suppress(ContextTooLarge):
        project(replace(window, recent=noting_reach()))
    since = window.checkpoint.seq if window.checkpoint else 0
    return (
        Q(seq__gte=reached)
        | Q(seq__in=[event.seq for event in window.unseen])
        | newest(session, 1, slot="state")
        | newest(session, 1, slot="state", seq__lt=since)
        # Instructions, orders and summaries are few, and read from afar. Old states are neither.
        | (Q(slot__isnull=False) & ~Q(slot="state"))
        | Q(event_type="WARNING")
    )
