"""Prometheus metrics. They are read from the database, so every web process gives the same ones.

No query reads the events, and no label holds a name that a user chose.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from django.conf import settings
from django.db.models import Count, Min, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agents_app.models import Agent, Alert, Approval, Run, Spend
from harness_site.processes import roster
from harness_site.processes.queues import queues
from sessions_app.access.policy import principal_of
from sessions_app.db import redis
from sessions_app.models import Job, Role, Session

router = Router(tags=["status"])

_TEXT = {"description": "Prometheus's text format.", "content": {"text/plain": {}}}


@router.get("/metrics", openapi_extra={"responses": {200: _TEXT}})
def metrics(request: HttpRequest) -> HttpResponse:
    """Figures for the whole installation, whichever process is asked."""
    principal = principal_of(request)
    principal.require_every_agent("Metrics", Role.VIEWER)
    principal.require_reading("The spend in the metrics", "MODEL_CALL")
    return HttpResponse(generate_latest(_Installation()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Installation:
    def collect(self) -> Iterable[Metric]:
        return [*_totals(), *_attention(), *_queues(), *_processes()]


def _totals() -> Iterator[Metric]:
    log = Session.objects.aggregate(sessions=Count("pk"), events=Sum("last_seq", default=0))
    yield GaugeMetricFamily("harness_sessions", "Sessions.", log["sessions"])
    yield CounterMetricFamily("harness_events", "Events in all sessions.", log["events"])

    spend = Spend.objects.aggregate(tokens=Sum("tokens", default=0), cost=Sum("cost", default=0))
    yield CounterMetricFamily("harness_tokens", "Tokens of agents' model calls.", spend["tokens"])
    yield CounterMetricFamily("harness_cost_dollars", "Their cost, where known.", spend["cost"])

    runs = Counter(dict(Run.objects.values_list("status").annotate(Count("pk"))))
    active = {status.value: runs[status] for status in Run.ACTIVE}
    ended = {status: runs[status] for status in Run.Status.values if status not in active}
    yield _by("status", active, "harness_runs_active", "Runs that have not ended.")
    yield _by("status", ended, "harness_runs_ended", "Runs that have.", CounterMetricFamily)


def _attention() -> Iterator[Metric]:
    for name, meaning, rows in (
        ("approvals_pending", "Calls to decide.", Approval.objects.filter(status="pending")),
        ("alerts_open", "Alerts not acknowledged.", Alert.objects.filter(acknowledged_at=None)),
        (
            "agents_paused",
            "Agents that are paused, but not retired.",
            Agent.objects.filter(paused=True, retired=False),
        ),
        ("jobs_failing", "Jobs whose last attempt failed.", Job.objects.filter(failures__gt=0)),
        ("jobs_set_aside", "Jobs that await a person.", Job.objects.filter(is_set_aside=True)),
    ):
        yield GaugeMetricFamily(f"harness_{name}", meaning, rows.count())

    next_due = Agent.objects.filter(paused=False, overdue=False).aggregate(at=Min("next_run_at"))
    meaning = "How late the most overdue schedule is."
    yield GaugeMetricFamily("harness_schedule_lag_seconds", meaning, _age(next_due["at"]))


def _queues() -> Iterator[Metric]:
    found = queues()
    for name, meaning, figures in (
        ("due", "Work that is due, and that no worker holds.", [q.due for q in found]),
        ("overdue", "Of that, what has waited too long.", [q.overdue for q in found]),
        ("lag_seconds", "How long the oldest has been due.", [_age(q.oldest_since) for q in found]),
        ("working", "Work that a worker holds.", [q.working for q in found]),
    ):
        by_queue = {queue.name: figure for queue, figure in zip(found, figures, strict=True)}
        yield _by("queue", by_queue, f"harness_queue_{name}", meaning)


def _processes() -> Iterator[Metric]:
    yield _by("role", roster.headcount(), "harness_processes", "Running processes in each role.")
    if settings.HARNESS_REDIS_URL:
        answers = not redis.trouble()
        yield GaugeMetricFamily("harness_redis_up", "Whether Redis answers.", answers)


def _by(
    label: str,
    values: Mapping[str, float],
    name: str,
    meaning: str,
    kind: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily,
) -> Metric:
    family = kind(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _age(moment: datetime | None) -> float:
    return max(0, (timezone.now() - moment).total_seconds()) if moment else 0
