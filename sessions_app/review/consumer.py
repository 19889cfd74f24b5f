"""Follows every log into its session's stats, off the append path.

One job serves all the sessions that have grown. A reading is stored only if its row has not
changed meanwhile, so each event counts once, and no redacted word comes back.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from django.db import connection, transaction
from django.db.models import F, QuerySet

from sessions_app import hooks
from sessions_app.db.writes import update
from sessions_app.log.forwarded import asides_among
from sessions_app.log.read import read_events
from sessions_app.models import Job, Session, SessionLabel, SessionStats
from sessions_app.review.batches import ask_for_job, read_batch
from sessions_app.review.signals import FINDINGS
from sessions_app.review.stats import Raised, Stats
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer

JOB = "session-stats"
MAX_READ_AHEAD = 500
FEWEST_PEERS, MOST_PEERS = 10, 200
"""The conversations of an agent from which its usual length and cost are taken."""


@dataclass(frozen=True)
class Reading:
    row: SessionStats
    through: int
    stats: Stats
    labels_before: set[tuple[str, str]]
    raised: Raised


class StatsConsumer(LogConsumer):
    """It reads archived events too, so it keeps none in the database."""

    kind = JOB

    def notice(self, session: Session) -> None:
        _note_head(session)
        ask_for_job(JOB)

    def consume(self, job: Job) -> None:
        if count_batch():
            jobs.enqueue(JOB, "all")


def behind() -> QuerySet[SessionStats]:
    return SessionStats.objects.filter(seq__lt=F("head"))


def count_batch(**only: object) -> bool:
    """Read some of what is unread, and say whether there may be more to read at once."""
    readings, has_more = read_batch(JOB, behind().filter(**only), _read)
    _compare_with_peers(readings)
    with transaction.atomic():
        stored = [each for each in sorted(readings, key=lambda r: r.row.pk) if _store(each)]
        if raised := [
            (each.row.agent, name, event.occurred_at or event.timestamp)
            for each in stored
            for name, event in each.raised
            if event.seq > each.row.reported
        ]:
            hooks.signals_raised(signals=raised)
    return has_more


def count_now(session: Session) -> None:
    """Bring one session's row up to date, for a list that is about to be shown."""
    _note_head(session)
    count_batch(pk=session.pk)


def current_stats(session: Session) -> Stats:
    """Return the stats as of now, reading the few events that the job has yet to."""
    row = SessionStats.objects.filter(pk=session.pk).values_list("seq", "state").first()
    seq, state = row or (0, "{}")
    stats = Stats.model_validate_json(state)
    if 0 < session.last_seq - seq <= MAX_READ_AHEAD:
        _take_in(stats, session, seq, session.last_seq, archived=False)
    return stats


def rewind(rows: QuerySet[SessionStats], *, report_again: bool = False) -> None:
    """Erase the words in these rows, and have their sessions read afresh."""
    with transaction.atomic():
        changes = {"reported": 0} if report_again else {}
        words = dict.fromkeys(("user", "title", "tags"), "")
        rows.update(seq=-1, state="{}", version=F("version") + 1, **words, **changes)
        SessionLabel.objects.filter(stats__in=rows).delete()


def forget_stats(session: Session) -> None:
    """Call this in a redaction's transaction, since stats repeat titles, tags and metadata."""
    rewind(SessionStats.objects.filter(pk=session.pk))
    Session.objects.filter(pk=session.pk).update(grown=True)


def rebuild_stats() -> None:
    """Count every session again. Analytics is told of its signals again, so empty that first."""
    for session in Session.objects.iterator():
        _note_head(session)
    rewind(SessionStats.objects.all(), report_again=True)
    while count_batch():
        pass


@jobs.handler(f"{JOB}-again")
def _try_again(job: Job) -> None:
    ask_for_job(JOB)


def _note_head(session: Session) -> None:
    with connection.cursor() as sql:
        sql.execute(
            "INSERT INTO session_stats (session_id, agent, head) VALUES (%s, %s, %s)"
            " ON CONFLICT (session_id) DO UPDATE SET head = excluded.head"
            " WHERE session_stats.head < excluded.head",
            [session.pk, session.agent, session.last_seq],
        )


def _read(row: SessionStats, through: int) -> Reading:
    stats = Stats.model_validate_json(row.state)
    labels = _labels(stats)
    return Reading(row, through, stats, labels, _take_in(stats, row.session, row.seq, through))


def _take_in(stats: Stats, session: Session, after: int, through: int, **where: object) -> Raised:
    events = list(read_events(session, after, through, **where))
    spoken_in = {event.run_id for event in events if event.event_type == "USER_MSG"}
    return stats.read(events, asides_among(session, spoken_in, events) if spoken_in else ())


def _compare_with_peers(readings: Iterable[Reading]) -> None:
    """Compare each conversation's length and cost with its agent's median.

    An agent's main session is left out: it is the one that goes on for ever.
    """
    conversations = (each for each in readings if each.row.session.name != each.row.agent)
    for agent, group in groupby(sorted(conversations, key=_agent_of), _agent_of):
        own = {each.row.pk: each.stats for each in group}
        rows = SessionStats.objects.filter(agent=agent, length__gt=0).order_by("-pk")
        peers = {pk: sizes for pk, *sizes in rows.values_list("pk", "length", "cost")[:MOST_PEERS]}
        peers |= {pk: [stats.length, stats.cost] for pk, stats in own.items() if stats.length}
        if len(peers) >= FEWEST_PEERS:
            length, cost = map(median, zip(*peers.values(), strict=True))
            for stats in own.values():
                stats.compare(length, cost)


def _agent_of(reading: Reading) -> str:
    return reading.row.agent


def _store(reading: Reading) -> bool:
    row, stats, session = reading.row, reading.stats, reading.row.session
    signals = stats.signals
    if not update(
        SessionStats,
        {"pk": row.pk, "version": row.version},
        seq=reading.through,
        reported=max(row.reported, reading.through),
        version=row.version + 1,
        state=stats.model_dump_json(exclude_defaults=True),
        attention=stats.attention,
        active_at=stats.active_at or int(session.created_at.timestamp() * 1e9),
        user=session.user,
        title=str(session).lower()[:200],
        turns=stats.turns,
        length=stats.length,
        tokens=stats.tokens,
        cost=stats.cost,
        duration=stats.duration,
        findings=signals.pop(FINDINGS, 0),
        signals=sum(signals.values()),
        rating=stats.rating or stats.user_rating or "",
        tags=",".join(stats.tags)[:200],
        reviewed=stats.is_reviewed,
    ):
        return False
    if (labels := _labels(stats)) != reading.labels_before:
        row.labels.all().delete()
        SessionLabel.objects.bulk_create(
            SessionLabel(stats=row, key=key, value=value) for key, value in labels
        )
    return True


def _labels(stats: Stats) -> set[tuple[str, str]]:
    return {
        *(("signal", name) for name in stats.signals),
        *(("tag", tag) for tag in stats.tags),
        *((f"metadata.{key}", value) for key, value in stats.metadata.items()),
    }
