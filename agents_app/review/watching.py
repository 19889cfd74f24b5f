"""Has an agent's monitors check each finished run of its main session and idle conversation."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zlib import crc32

from django.db.models import F
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.monitors import Monitor
from agents_app.models import Agent, MonitorCursor, MonitorRecord
from agents_app.retention import is_in_use
from agents_app.review.checks import Check, Result
from agents_app.review.events import NotChecked
from agents_app.review.findings import raise_finding
from agents_app.runs.queue import find_agent
from sessions_app.log.append import append, locked
from sessions_app.log.read import read_backwards, read_events
from sessions_app.log.registry import CONVERSATION
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.models import Job, Session
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer

JOB = "monitor"
LOOK_AGAIN = timedelta(minutes=1)
"""While the agent or the session is paused, when no model is called."""


class MonitorConsumer(LogConsumer):
    kind = JOB

    def notice(self, session: Session) -> None:
        if session.agent and not (session.forked_from_id or session.expired or session.is_history):
            definition = find_agent(session.agent).definition
            if definition.monitors:
                wait = 0 if is_checked_by_run(definition, session) else definition.monitor_idle
                jobs.enqueue(JOB, session.pk, at=timezone.now() + timedelta(seconds=wait))

    def consume(self, job: Job) -> None:
        session = Session.objects.get(pk=job.subject)
        agent = find_agent(session.agent)
        records = {record.name: record for record in MonitorRecord.objects.filter(agent=agent)}
        monitors = () if agent.retired else agent.definition.monitors
        times = [_advance(agent, session, each, records[each.name]) for each in monitors]
        if again_at := min(filter(None, times), default=None):
            jobs.enqueue(JOB, session.pk, at=again_at)


def is_checked_by_run(definition: AgentDefinition, session: Session) -> bool:
    return session.name == session.agent and definition.can.be_run


def start_of_run(session: Session, ending: int) -> int:
    """Return the `seq` at which the run before the one that ends at `ending` ended."""
    earlier = read_backwards(session, ending - 1, page_size=1, event_type="RUN_ENDED")
    return next((event.seq for event in earlier), 0)


def keep_records(agent: Agent, old: AgentDefinition | None) -> None:
    """Start a record for each monitor that is new, or that looks for something else now."""

    def sought(definition: AgentDefinition | None) -> set[tuple[str, str | None]]:
        return {(m.name, m.when or m.asks) for m in definition.monitors} if definition else set()

    before, now = sought(old), sought(agent.definition)
    MonitorRecord.objects.filter(agent=agent, name__in=[name for name, _ in before - now]).delete()
    MonitorRecord.objects.bulk_create(MonitorRecord(agent=agent, name=n) for n, _ in now - before)


def _advance(
    agent: Agent, session: Session, monitor: Monitor, record: MonitorRecord
) -> datetime | None:
    """Make the monitor's next check, if one is due. Return when to come back, if at all."""
    cursor, _ = MonitorCursor.objects.get_or_create(session=session, monitor=monitor.name)
    # What ended before the monitor began, and what was imported, is for a trial to check.
    since = int(record.since.timestamp() * 1e9)
    new: dict[str, Any] = {"origin": "live", "timestamp__gte": since}
    if is_checked_by_run(agent.definition, session):
        ending = next(read_events(session, cursor.seq, event_type="RUN_ENDED", **new), None)
        if ending is None:
            return None
        after, end = max(cursor.seq, start_of_run(session, ending.seq)), ending.seq
        unit = end
    else:
        end = session.last_seq
        said = read_backwards(session, end, cursor.seq, 1, event_type__in=CONVERSATION, **new)
        if (last := next(said, None)) is None:
            return None
        idle = timedelta(seconds=agent.definition.monitor_idle)
        if (due := datetime.fromtimestamp(last.timestamp / 1e9, UTC) + idle) > timezone.now():
            return due
        if is_in_use(session):
            return timezone.now() + max(idle, LOOK_AGAIN)
        after, unit = cursor.seq, 0

    unchanged = MonitorCursor.objects.filter(pk=cursor.pk, seq=cursor.seq)
    if crc32(f"{monitor.name} {session.name} {unit}".encode()) >= monitor.sample * 2**32:
        unchanged.update(seq=end)
        return timezone.now()
    if monitor.asks and (agent.paused or session.paused):
        return timezone.now() + LOOK_AGAIN

    check, head = Check(agent, session, monitor, after, end), session.last_seq
    result = None if check.is_empty else check.run()
    with locked(session):
        if not is_redacted_since(session, head) and unchanged.update(seq=check.through) and result:
            _store(check, result, record)
    return timezone.now()


def _store(check: Check, result: Result, record: MonitorRecord) -> None:
    if result.outcome == "finding":
        raise_finding(check.agent, check.session, check.monitor, result.reason, result.seqs)
    elif result.outcome == "not_checked":
        stretch = {"after": check.after, "through": check.through}
        append(check.session, NotChecked(monitor=record.name, text=result.reason, **stretch))
    count = "not_checked" if result.outcome == "not_checked" else "checked"
    MonitorRecord.objects.filter(pk=record.pk).update(**{count: F(count) + 1})
