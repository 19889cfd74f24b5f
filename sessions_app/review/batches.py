"""Reads what is new in many logs at once, for a consumer that has one job for all sessions.

Such a consumer keeps a row for each session, with `seq`, `head` and `resting_until`.
"""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.db.models import F, QuerySet
from django.utils import timezone

from sessions_app.log.files.stores import Unreadable
from sessions_app.work import jobs

logger = logging.getLogger(__name__)

SESSIONS_PER_BATCH = 200
EVENTS_PER_BATCH = 5_000
REST = timedelta(minutes=1)

Reading = TypeVar("Reading")


def ask_for_job(kind: str) -> None:
    """Queue the job for the end of the sweep, by when every session has been noted."""
    jobs.enqueue(kind, "all", at=timezone.now())


def read_batch(
    kind: str, behind: QuerySet[Any], read: Callable[[Any, int], Reading]
) -> tuple[list[Reading], bool]:
    """Call `read(row, through)` for some of the rows, and say whether more may be due at once.

    A session whose archive cannot be read is put off until the job `KIND-again`, so that the
    others need not wait.
    """
    due = behind.exclude(resting_until__gt=timezone.now()).select_related("session")
    # The shortest come first, so that one long history does not hold up the others.
    rows = list(due.order_by(F("head") - F("seq"))[:SESSIONS_PER_BATCH])
    readings, room = [], EVENTS_PER_BATCH
    for row in rows:
        through = min(row.head, row.seq + room)
        try:
            readings.append(read(row, through))
        except Unreadable as problem:
            logger.warning("The job %s cannot read %s for now: %s", kind, row.session.name, problem)
            until = timezone.now() + REST
            behind.filter(pk=row.pk).update(resting_until=until)
            jobs.enqueue(f"{kind}-again", row.pk, at=until)
        if not (room := room - (through - row.seq)):
            break
    return readings, not room or len(rows) == SESSIONS_PER_BATCH
