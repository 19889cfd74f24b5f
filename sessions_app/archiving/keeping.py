"""Says which events may be archived: those that are old, and that no agent's next step reads."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from django.core.exceptions import ImproperlyConfigured
from django.db.models import Q

from sessions_app import hooks
from sessions_app.context.projection import ContextTooLarge, project
from sessions_app.context.window import latest_checkpoint, load_window
from sessions_app.log.event import Event
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.read import rows_of
from sessions_app.log.rows import EventRows
from sessions_app.models import Session
from sessions_app.work.consumers import unconsumed

Keeper = Callable[[Session], Q]

LEAST_IDLE_NANOSECONDS = 86_400 * 10**9

_keepers: list[Keeper] = [unconsumed]
_live_keepers: list[Keeper] = []


def keeper(function: Keeper, *, while_live: bool = False) -> Keeper:
    """Register a function that picks the rows of a session that must stay in the database.

    With `while_live`, they stay only until the session has ended.
    """
    if function in (*_keepers, *_live_keepers):
        raise ImproperlyConfigured(f"The keeper {function} is registered twice.")
    (_live_keepers if while_live else _keepers).append(function)
    return function


def newest(session: Session, count: int, **where: object) -> Q:
    """Select the latest `count` events that match `where`, for a keeper to return."""
    rows = rows_of(session).filter(**where).order_by("-seq")
    return Q(seq__in=list(rows.values_list("seq", flat=True)[:count]))


def archivable(session: Session, before: int, *, is_over: bool | None = None) -> EventRows:
    """The rows that may be archived: stored before `before`, in nanoseconds, and kept by no one.

    Events past `session.last_seq` are left out.
    """
    rows = rows_of(session).filter(seq__lte=session.last_seq, timestamp__lt=before)
    rows = rows.in_database().unredacted()
    if is_over is None:
        is_over = has_ended(session, before)
    # The context comes last because it costs most, and an idle session seldom gets that far.
    extra = (*_live_keepers, _context) if not is_over else (_slots,) if session.agent else ()
    for keep in (*_keepers, *extra):
        if not rows.exists():
            break
        rows = rows.exclude(keep(session))
    return rows


def has_ended(session: Session, before: int) -> bool:
    """Whether the session has no live context: nobody has written to it, and nothing is open.

    An agent's main session never ends.
    """
    idle_since = min(before, time.time_ns() - LEAST_IDLE_NANOSECONDS)
    if not session.agent:
        return not rows_of(session).filter(origin="live", timestamp__gte=idle_since).exists()
    is_idle = session.name != session.agent and session.last_timestamp < idle_since
    return is_idle and not any(hooks.is_in_use(session=session))


def is_finished_with(session: Session, before: int) -> bool:
    """Whether a later pass would find no more to move than this one, in a session that ended."""
    waiting = rows_of(session).filter(Q(timestamp__gte=before) | unconsumed(session))
    return not waiting.exists()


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
    unseen = [event.seq for event in window.unseen]
    return Q(seq__gte=reached) | Q(seq__in=unseen) | _slots(session)


def _slots(session: Session) -> Q:
    """Select what is or may be in force, which an operator's feedback and orders read too."""
    checkpoint = latest_checkpoint(session, session.last_seq)
    return (
        newest(session, 1, slot="state")
        | newest(session, 1, slot="state", seq__lt=checkpoint.seq if checkpoint else 0)
        # Instructions, orders and summaries are few, and read from afar. Old states are neither.
        | (Q(slot__isnull=False) & ~Q(slot="state"))
        | Q(event_type="WARNING")
    )
