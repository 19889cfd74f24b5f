"""Follows the logs of agents into the rollups, off the append path.

One job serves every session that has grown, so a busy console pays for it once a sweep and not
once a step. A session's tallies commit with its cursor, and only if the cursor is still where the
reading began. Each event therefore counts once, however many jobs and rebuilds run together.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

import orjson
from django.db import connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from agents_app.analytics import rollups
from agents_app.analytics.counting import COUNTED_TYPES, Pending, count_event
from agents_app.analytics.tally import Tally
from agents_app.models import Rollup, RollupCursor
from sessions_app.log.files.stores import Unreadable
from sessions_app.log.read import read_events
from sessions_app.models import Job, Session
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer

logger = logging.getLogger(__name__)

JOB = "rollups"
SESSIONS_PER_BATCH = 200
EVENTS_PER_BATCH = 5_000
REST = timedelta(minutes=1)


@dataclass(frozen=True)
class Reading:
    """What some events of one session came to."""

    cursor: RollupCursor
    through: int
    pending: Pending
    minutes: dict[int, Tally]


def behind() -> QuerySet[RollupCursor]:
    """The cursors of the sessions that have uncounted events."""
    return RollupCursor.objects.filter(seq__lt=F("head"))


def count_batch() -> bool:
    """Count some of what is unread, and say whether there may be more to count at once."""
    # The shortest come first, so that one long history does not hold up the live figures.
    rows = behind().select_related("session").order_by(F("head") - F("seq"))
    cursors = list(rows.exclude(resting_until__gt=timezone.now())[:SESSIONS_PER_BATCH])
    readings, room = [], EVENTS_PER_BATCH
    for cursor in cursors:
        through = min(cursor.head, cursor.seq + room)
        try:
            readings.append(_read(cursor, through))
        except Unreadable as problem:
            _postpone(cursor, problem)
        if not (room := room - (through - cursor.seq)):
            break
    if readings:
        _commit(readings)
    return not room or len(cursors) == SESSIONS_PER_BATCH


def drop_rollups() -> None:
    """Delete every rollup and rewind the cursors, so that later batches count it all again."""
    with rollups.writing():
        Rollup.objects.all().delete()
        RollupCursor.objects.update(seq=0, pending="{}", resting_until=None)
    for session in Session.objects.exclude(agent="").iterator():
        _note_head(session)
    _ask_for_job()


def count_signals(signals: list[tuple[str, str, int]]) -> None:
    """Add the signals that review has found, which include those of imported sessions."""
    minutes: dict[tuple[str, int], Tally] = defaultdict(Tally)
    for agent, name, timestamp in signals:
        minutes[agent, timestamp // 10**9 // rollups.MINUTE * rollups.MINUTE].add("signals", name)
    with rollups.writing():
        rollups.add(minutes)


class AnalyticsConsumer(LogConsumer):
    kind = JOB
    reads = Q(origin="live", event_type__in=COUNTED_TYPES)

    def notice(self, session: Session) -> None:
        if session.agent:
            _note_head(session)
            _ask_for_job()

    def consume(self, job: Job) -> None:
        if count_batch():
            jobs.enqueue(JOB, "all")

    def cursor(self, session: Session) -> int | None:
        if not session.agent:
            return None
        cursor = RollupCursor.objects.filter(session=session).first()
        return cursor.seq if cursor else 0


@jobs.handler(f"{JOB}-again")
def _try_again(job: Job) -> None:
    _ask_for_job()


def _ask_for_job() -> None:
    # Given a time, the job waits for the end of the sweep, by when every session has been noted.
    jobs.enqueue(JOB, "all", at=timezone.now())


def _note_head(session: Session) -> None:
    with connection.cursor() as sql:
        sql.execute(
            "INSERT INTO rollup_cursor (session_id, seq, head, pending) VALUES (%s, 0, %s, '{}')"
            " ON CONFLICT (session_id) DO UPDATE SET head = excluded.head"
            " WHERE rollup_cursor.head < excluded.head",
            [session.pk, session.last_seq],
        )


def _read(cursor: RollupCursor, through: int) -> Reading:
    pending = Pending(**orjson.loads(cursor.pending))
    minutes: dict[int, Tally] = defaultdict(Tally)

    def tally_at(timestamp: int) -> Tally:
        seconds = timestamp // 10**9
        return minutes[seconds - seconds % rollups.MINUTE]

    for event in read_events(
        cursor.session, cursor.seq, through, origin="live", event_type__in=COUNTED_TYPES
    ):
        count_event(event, tally_at(event.timestamp), pending, tally_at)
    return Reading(cursor, through, pending, minutes)


def _postpone(cursor: RollupCursor, problem: Unreadable) -> None:
    """Put off a session whose archive cannot be read, so that the others need not wait.

    Only a rebuild reads the archive.
    """
    logger.warning("Analytics cannot count %s for now: %s", cursor.session.name, problem)
    until = timezone.now() + REST
    RollupCursor.objects.filter(pk=cursor.pk).update(resting_until=until)
    jobs.enqueue(f"{JOB}-again", cursor.pk, at=until)


def _commit(readings: list[Reading]) -> None:
    minutes: dict[tuple[str, int], Tally] = defaultdict(Tally)
    with rollups.writing(), connection.cursor() as sql:
        for reading in readings:
            cursor, pending = reading.cursor, orjson.dumps(reading.pending).decode()
            sql.execute(
                "UPDATE rollup_cursor SET seq = %s, pending = %s"
                " WHERE session_id = %s AND seq = %s",
                [reading.through, pending, cursor.pk, cursor.seq],
            )
            if sql.rowcount:
                for start, tally in reading.minutes.items():
                    if tally.values:
                        minutes[cursor.session.agent, start].merge(tally)
        rollups.add(minutes)
