"""Watches the console's own queues, and raises an alert for work that is overdue or set aside."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Min, Q, QuerySet
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from agents_app.definition.fields import spoken
from agents_app.models import Agent
from agents_app.oversight.alerts import raise_alert, raise_console_alert
from agents_app.runs.queue import runnable
from sessions_app.access.links import absolute
from sessions_app.errors import Conflict
from sessions_app.log.audit import audit
from sessions_app.models import Job
from sessions_app.work.dispatch import JOBS, QUEUES, RUNS, URGENT
from sessions_app.work.jobs import jobs_in
from sessions_app.work.leases import claimable, leased

PATIENCE = {RUNS: 1, URGENT: 1, JOBS: 10}
"""In multiples of `HARNESS_OVERDUE_SECONDS`. Nobody waits for `jobs`, which an import can fill."""
MAX_ALERTED_AGENTS = 10
"""For one cause. An outage that stalls a hundred agents should not page a hundred times."""

_SINCE = Greatest("due_at", Coalesce("lease_until", "due_at"))


@dataclass(frozen=True)
class Queue:
    name: str
    working: int
    due: int
    overdue: int
    oldest_since: datetime | None
    waiting_for: list[str]
    """The servers that have had their share of the workers, and that due work waits for."""


def queues() -> list[Queue]:
    return [_queue(name) for name in QUEUES]


def overdue_in(queue: str) -> QuerySet[Any]:
    """The queue's work that no worker has taken for too long."""
    return _due_in(queue).filter(_is_overdue(queue))


def retry_job(pk: int, *, actor: str) -> None:
    """Run a job that is failing, or was set aside, now."""
    with transaction.atomic():
        job = Job.objects.select_for_update().filter(pk=pk, failures__gt=0).first()
        if job is None:
            raise Conflict("That job is done, or is being tried again.", code="job_not_failing")
        changes = {"is_set_aside": False, "failures": 0, "due_at": timezone.now()}
        Job.objects.filter(pk=pk).update(**changes)
        audit(actor, "job.retry", job.kind, id=pk)


class QueueWatch:
    """Alerts once for each spell of overdue work.

    The same row must be overdue in two looks running, since after a restart or a pause all is.
    """

    def __init__(self) -> None:
        self._seen: dict[str, set[object]] = {}
        self._told: set[object] = set()

    def look(self) -> None:
        stalled: dict[tuple[str, str], set[int]] = {}
        for queue in QUEUES:
            owner = "agent" if queue == RUNS else "pk"
            rows = list(
                overdue_in(queue).order_by("due_at").values_list("pk", "waiting_for", owner)[:500]
            )
            for pk, server, agent in rows:
                if pk in self._seen.get(queue, ()):
                    stalled.setdefault((queue, server), set()).add(agent)
            self._seen[queue] = {pk for pk, *_ in rows}
        for (queue, server), agents in stalled.items():
            if (queue, server) not in self._told:
                _report_overdue(queue, server, agents)
        self._told = set(stalled)


def _report_overdue(queue: str, server: str, agents: set[int]) -> None:
    cause = "no worker is free, or none is running"
    if server:
        cause = f"{server} has its whole share of the workers, so it is slow or has hung"
    work = "Runs have" if queue == RUNS else f"Background jobs in the queue `{queue}` have"
    text = (
        f"{work} waited over {spoken(_limit(queue).total_seconds())} to start: {cause}. "
        f"See {absolute('/queues/')}"
    )
    key = f"overdue:{queue}:{server}"
    if queue == RUNS and len(agents) <= MAX_ALERTED_AGENTS:
        for agent in Agent.objects.filter(pk__in=agents).order_by("pk"):
            raise_alert(agent, agent.main_session, text, key=key)
    else:
        among = Agent.objects.filter(pk__in=agents) if queue == RUNS else None
        raise_console_alert(text, key=key, among=among)


def report_set_aside(*, job: Job) -> None:
    text = f"A `{job.kind}` job keeps stopping the console, so it is set aside."
    raise_console_alert(f"{text} See {absolute('/queues/')}", key=f"set-aside:{job.pk}")


def _queue(name: str) -> Queue:
    due = _due_in(name)
    counts = due.aggregate(
        due=Count("pk"), overdue=Count("pk", filter=_is_overdue(name)), oldest_since=Min(_SINCE)
    )
    servers = due.exclude(waiting_for="").values_list("waiting_for", flat=True).distinct()
    return Queue(name, leased(_rows(name)).count(), **counts, waiting_for=sorted(servers))


def _rows(queue: str) -> QuerySet[Any]:
    return runnable() if queue == RUNS else jobs_in(queue)


def _due_in(queue: str) -> QuerySet[Any]:
    return claimable(_rows(queue))


def _is_overdue(queue: str) -> Q:
    since = timezone.now() - _limit(queue)
    return Q(due_at__lt=since) & (Q(lease_until=None) | Q(lease_until__lt=since))


def _limit(queue: str) -> timedelta:
    return timedelta(seconds=settings.HARNESS_OVERDUE_SECONDS * PATIENCE[queue])
