"""The daily job that erases the conversations which have outlived their agent's `retention`."""

from datetime import timedelta

from django.utils import timezone

from agents_app.definition.fields import spoken
from agents_app.models import Agent
from agents_app.retention import due_for_erasure
from harness_site.models import Redaction
from harness_site.redaction.actions import attempted, expire
from sessions_app.log.append import CONSOLE, all_locked
from sessions_app.models import Job
from sessions_app.work import jobs

JOB = "retention"
EVERY = timedelta(days=1)
"""No more often, since each erasure has SQLite rewrite its file."""
SESSIONS_PER_REDACTION = 500


def schedule_expiry() -> None:
    if not jobs.is_queued(JOB, ""):
        jobs.enqueue(JOB, "", at=timezone.now() + EVERY)


@jobs.handler(JOB)
def _expire_conversations(job: Job) -> None:
    for agent in Agent.objects.order_by("pk"):
        while redaction := _store_next_batch(agent):
            attempted(redaction)


def _store_next_batch(agent: Agent) -> Redaction | None:
    agent.refresh_from_db()  # The period may have been changed or lifted since the last batch.
    if (seconds := agent.definition.retention) is None:
        return None
    due = due_for_erasure(agent, seconds).order_by("pk")
    while found := list(due[:SESSIONS_PER_REDACTION]):
        with all_locked(found):
            if still_due := list(due.filter(pk__in=[session.pk for session in found])):
                reason = f"{agent.name} keeps idle conversations for {spoken(seconds)}."
                return expire(still_due, actor=CONSOLE, reason=reason)
    return None
