"""Works through a rehearsal one model call at a time, so that a restart loses one call at most."""

import time
from collections.abc import Mapping
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from agents_app.models import Comparison, Rehearsal
from agents_app.oversight.budgets import OverBudget
from agents_app.rehearsal.outcomes import outcome_of
from agents_app.rehearsal.playing import Player
from agents_app.rehearsal.trials import trials_of
from agents_app.runs.queue import runnable
from sessions_app.errors import Conflict, Refusal
from sessions_app.llm.spec import Connection
from sessions_app.log.audit import audit
from sessions_app.models import Job
from sessions_app.work import jobs
from sessions_app.work.leases import claimable

JOB = "rehearse"
TURN_SECONDS = 5
"""After this a job goes to the back of the queue, so that other jobs get its thread."""
MAX_FAILURES = 3


def advance(rehearsal: Rehearsal, redefined: Mapping[str, Connection] | None = None) -> bool:
    """Do the next thing, and tell whether the rehearsal is still running."""
    rehearsal.refresh_from_db()
    if rehearsal.status != Rehearsal.Status.RUNNING:
        return False
    comparison = rehearsal.comparisons.filter(outcome="").order_by("pk").first()
    if comparison is None:
        _end(rehearsal, Rehearsal.Status.DONE)
        return False

    trials = trials_of(comparison)
    if trial := next((trial for trial in trials if not trial.ending), None):
        player = Player(trial, redefined or {})
        try:
            player.play()
        except OverBudget as refusal:
            _end(rehearsal, Rehearsal.Status.FAILED, str(refusal))
            return False
        except Refusal as refusal:
            player.give_up(str(refusal))
    else:
        verdicts = {
            side: [t.ending.verdict for t in trials if t.side == side and t.ending]
            for side in rehearsal.sides
        }
        same = Comparison.objects.filter(pk=comparison.pk)
        same.update(verdicts=verdicts, outcome=outcome_of(comparison, trials))
    return True


def cancel(rehearsal: Rehearsal, *, actor: str) -> None:
    """Start no further call. One that is under way is still logged, since it is billed."""
    with transaction.atomic():
        if not _end(rehearsal, Rehearsal.Status.CANCELLED):
            raise Conflict("The rehearsal has ended already.", code="rehearsal_ended")
        audit(actor, "rehearsal.cancelled", rehearsal.agent.name, rehearsal=rehearsal.pk)


def _end(rehearsal: Rehearsal, status: str, error: str = "") -> bool:
    with transaction.atomic():
        running = Rehearsal.objects.filter(pk=rehearsal.pk, status=Rehearsal.Status.RUNNING)
        if has_ended := running.update(status=status, error=error):
            rehearsal.comparisons.filter(outcome="").update(outcome=Comparison.Outcome.NOT_JUDGED)
    rehearsal.refresh_from_db()
    return bool(has_ended)


@jobs.handler(JOB)
def _rehearse(job: Job) -> None:
    rehearsal = Rehearsal.objects.get(pk=job.subject)
    if job.failures >= MAX_FAILURES:
        _end(rehearsal, Rehearsal.Status.FAILED, "It kept failing. The console's log says why.")
        return
    live_runs = runnable().filter(agent=rehearsal.agent_id)
    until = time.monotonic() + TURN_SECONDS
    while time.monotonic() < until:
        if claimable(live_runs).exists():  # One waits for a thread, and goes first.
            jobs.enqueue(JOB, rehearsal.pk, at=timezone.now() + timedelta(seconds=1))
            return
        if not advance(rehearsal):
            return
    jobs.enqueue(JOB, rehearsal.pk)
