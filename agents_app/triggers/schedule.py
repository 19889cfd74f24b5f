"""Works out when each agent is next due, and queues its scheduled runs."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cronsim import CronSim
from django.db.models import F, QuerySet
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent, Run
from agents_app.oversight.alerts import raise_alert
from agents_app.runs.queue import active_run, hasten_retries, new_run
from sessions_app.db.prepared import prepared
from sessions_app.errors import Refusal
from sessions_app.log.append import locked
from sessions_app.models import Job

MISSED_RUNS_TO_ALERT = 3
LATE = timedelta(minutes=1)

logger = logging.getLogger(__name__)


def next_due(
    definition: AgentDefinition, now: datetime, last: datetime | None = None
) -> datetime | None:
    """The first scheduled time after `now`. Times missed since `last` are not made up."""
    if definition.every:
        interval = timedelta(seconds=definition.every)
        return now + interval - (now - (last or now)) % interval
    if definition.cron:
        times = CronSim(definition.cron, now.astimezone(definition.zone))
        # In the hour that repeats when clocks go back, the next local time can lie in the past.
        return next((due for time in times if (due := time.astimezone(UTC)) > now), None)
    return None


@prepared
def _due_agents(now: datetime) -> QuerySet[Agent]:
    return Agent.objects.filter(paused=False, next_run_at__lte=now)


def queue_due_runs() -> None:
    for agent in _due_agents(timezone.now()):
        try:
            _queue(agent)
        except Refusal as refusal:
            logger.error("The agent %s cannot be scheduled: %s", agent.name, refusal)


def undo_clock_jump() -> None:
    """Bring back what was put off by a clock that ran fast for a while."""
    now = timezone.now()
    for agent in Agent.objects.filter(next_run_at__gt=now + LATE):
        with suppress(Refusal):
            if (due := next_due(agent.definition, now)) and due + LATE < (agent.next_run_at or due):
                Agent.objects.filter(pk=agent.pk, next_run_at=agent.next_run_at).update(
                    next_run_at=due
                )
    for rows in (Run.objects.filter(finished_at=None), Job.objects.all()):
        early = rows.filter(created_at__gt=now + LATE)
        if early.exists():
            early.update(due_at=now + (F("due_at") - F("created_at")), created_at=now)


def _queue(agent: Agent) -> None:
    """Queue a due agent's run. While one is under way it stays due, so its wake-ups coalesce."""
    session, due, now = agent.main_session, agent.next_run_at, timezone.now()
    assert due is not None
    busy = active_run(session)
    if busy and busy.is_pending_retry and not session.paused:
        # The retry does all that this run would, so it takes its place.
        following = next_due(agent.definition, now, last=due)
        if Agent.objects.filter(pk=agent.pk, next_run_at=due).update(next_run_at=following):
            hasten_retries(Run.objects.filter(pk=busy.pk))
        return
    waits_for_a_person = session.paused or (busy and busy.status == Run.Status.WAITING)
    if not agent.overdue and waits_for_a_person:
        # Runs that a person puts off are not missed, not even once that person has acted.
        Agent.objects.filter(pk=agent.pk, next_run_at=due).update(overdue=True)
    elif not agent.overdue and _has_missed_runs(agent, due, now):
        _report_missed_runs(agent, due)
    if busy or session.paused:
        return

    following = next_due(agent.definition, now, last=due)
    with locked(session):
        # Of two schedulers that tick for the same time, only one finds it unchanged.
        ours = Agent.objects.filter(pk=agent.pk, next_run_at=due)
        if active_run(session) is None and ours.update(next_run_at=following, overdue=False):
            new_run(agent, session, "schedule")


def _has_missed_runs(agent: Agent, due: datetime, now: datetime) -> bool:
    last_missed: datetime | None = due
    for _ in range(MISSED_RUNS_TO_ALERT - 1):
        last_missed = last_missed and next_due(agent.definition, last_missed)
    return last_missed is not None and last_missed <= now and now - due >= LATE


def _report_missed_runs(agent: Agent, due: datetime) -> None:
    with locked(session := agent.main_session):
        if Agent.objects.filter(pk=agent.pk, overdue=False, next_run_at=due).update(overdue=True):
            text = (
                f"No scheduled run has started since {due:%Y-%m-%d %H:%M} UTC: the console was "
                "down, or an earlier run took that long. One run will catch up."
            )
            raise_alert(agent, session, text, key="missed-runs")
