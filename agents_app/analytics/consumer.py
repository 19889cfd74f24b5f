"""Follows the logs of agents into the rollups, off the append path.

One job serves every session that has grown, so a busy console pays for it once a sweep and not
once a step. A session's tallies commit with its cursor, and only if the cursor is still where the
reading began. Each event therefore counts once, however many jobs and rebuilds run together.
"""

from collections import defaultdict
from dataclasses import dataclass

import orjson
from django.db import connection
from django.db.models import F, Q, QuerySet

from agents_app.analytics import rollups
from agents_app.analytics.counting import COUNTED_TYPES, Pending, count_event
from agents_app.analytics.tally import Tally
from agents_app.models import Rollup, RollupCursor
from sessions_app.log.read import read_events
from sessions_app.models import Job, Session
from sessions_app.review.batches import ask_for_job, read_batch
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer

JOB = "rollups"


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
    readings, has_more = read_batch(JOB, behind(), _read)
    if readings:
        _commit(readings)
    return has_more


def drop_rollups() -> None:
    """Delete every rollup and rewind the cursors, so that later batches count it all again."""
    with rollups.writing():
        Rollup.objects.all().delete()
        RollupCursor.objects.update(seq=0, pending="{}", resting_until=None)
    for session in Session.objects.exclude(agent="").iterator():
        _note_head(session)
    ask_for_job(JOB)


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
            ask_for_job(JOB)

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
    ask_for_job(JOB)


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
