"""Every way in which a run ends."""

from contextlib import suppress
from datetime import timedelta
from typing import Literal

from django.db.models import F
from django.utils import timezone

from agents_app.models import Agent, Run
from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.budgets import OverBudget
from agents_app.oversight.inbox import report_unknown_outcome, withdraw_requests
from agents_app.oversight.pausing import halt_agent
from agents_app.oversight.verdicts import flag_for, verdict_of
from agents_app.running.progress import Progress, read_progress
from agents_app.running.shift import log_in_run
from agents_app.running.stuck import Stuck
from agents_app.runs import dispatch, new_run
from sessions_app.errors import Conflict
from sessions_app.log.append import locked
from sessions_app.log.event import Event
from sessions_app.log.payloads import RunEnded, ToolResult
from sessions_app.vault import SecretMissing

Status = Literal["done", "failed", "cancelled"]
FAILED_RUNS_TO_ALERT = 3


def end_run(run: Run, status: Status, error: str = "", cause: Exception | None = None) -> None:
    """Give every open call a result, log the ending, and queue a run for what came too late.

    Call it under the session's lock.
    """
    progress = read_progress(run)
    withdraw_requests(run)
    for state in progress.open_calls:
        if state.may_have_acted:
            report_unknown_outcome(run, state, "The run ended while the tool ran.")
        else:
            text = f"Not run. The run ended first. {error}".strip()
            result = ToolResult(
                call_id=state.call.call_id, text=text, is_error=True, outcome="refused"
            )
            log_in_run(run, result, cause=state.event)

    [event] = log_in_run(run, _ending(run, progress, status, error))
    _close(run, status, event.as_a(RunEnded).error.replace("\0", ""))
    _tell_the_operator(run, event, cause)
    if status != "cancelled" and progress.attempted_at:
        _follow_up(run, progress.attempted_at)


def skip_run(run: Run, reason: str) -> None:
    """A skipped run leaves nothing in the log."""
    _close(run, Run.Status.SKIPPED, reason)


def _ending(run: Run, progress: Progress, status: Status, error: str) -> RunEnded:
    wanted = status == "done" and run.agent.definition.verdict
    verdict = verdict_of(progress) if wanted else None
    flag = flag_for(verdict, progress) if wanted else ""
    eventful = (
        progress.observation_failed
        or any(call.may_have_acted or not call.succeeded for call in progress.calls)
        or any(call.name == "raise_alert" for call in progress.calls)
        or (verdict is not None and verdict.verdict != "hold")
    )
    unasked = run.trigger == "schedule" and not run.wake_seq and not run.trigger_seq
    return RunEnded(
        status=status,
        trigger=run.trigger,
        error=error[:4000],
        verdict=verdict,
        flag=flag,
        quiet=status == "done" and unasked and not eventful and not flag,
    )


def _close(run: Run, status: str, error: str) -> None:
    # The new generation also fences off any worker that still believes it holds the run.
    Run.objects.filter(pk=run.pk).update(
        status=status,
        error=error,
        finished_at=timezone.now(),
        lease_until=None,
        generation=F("generation") + 1,
    )


def _tell_the_operator(run: Run, event: Event, cause: Exception | None) -> None:
    agent, ending = run.agent, event.as_a(RunEnded)
    row = Agent.objects.filter(pk=agent.pk)
    if ending.verdict and ending.verdict.verdict == "escalate":
        text = f"{agent.name} escalates: {ending.verdict.reason}"
        raise_alert(agent, run.session, text, key=f"escalation:{run.session_id}", cause=event)
    if isinstance(cause, Stuck):
        raise_alert(agent, run.session, ending.error, key=f"stuck:{ending.error}", cause=event)

    # Neither an experiment nor a budget that midnight renews says that the agent is broken.
    if run.session.forked_from_id or isinstance(cause, OverBudget):
        return
    if ending.status == "done":
        row.exclude(failed_runs=0).update(failed_runs=0)
    elif ending.status == "failed":
        row.update(failed_runs=F("failed_runs") + 1)
        failures = row.values_list("failed_runs", flat=True).get()
        text = f"{failures} runs in a row have failed. The last: {ending.error}"
        if failures >= FAILED_RUNS_TO_ALERT:
            raise_alert(agent, run.session, text, key="failed-runs", cause=event)
        with suppress(SecretMissing):  # That may be the very reason why the run failed.
            if failures >= agent.definition.max_failed_runs:
                halt_agent(agent, run.session, text)


def _follow_up(run: Run, read_up_to: int) -> None:
    if run.wake_seq > read_up_to:
        following = new_run(run.agent, run.session, "feedback")
    elif run.trigger_seq > read_up_to:
        due_at = timezone.now() + timedelta(seconds=run.agent.definition.debounce)
        following = new_run(run.agent, run.session, "trigger", due_at=due_at)
    else:
        return
    Run.objects.filter(pk=following.pk).update(
        wake_seq=run.wake_seq if run.wake_seq > read_up_to else 0,
        trigger_seq=run.trigger_seq if run.trigger_seq > read_up_to else 0,
        depth=run.depth,
    )
    dispatch(following)


def cancel_run(run: Run, *, actor: str) -> None:
    """End the run now. If a tool is changing something, its result is awaited first."""
    with locked(run.session):
        run.refresh_from_db(fields=["status", "finished_at", "lease_until"])
        if run.finished_at:
            raise Conflict(f"The run has ended already: it is {run.status}.")
        Run.objects.filter(pk=run.pk).update(cancelled_by=actor)
        is_held = run.lease_until is not None and run.lease_until > timezone.now()
        if not (is_held and any(call.may_have_acted for call in read_progress(run).open_calls)):
            end_run(run, "cancelled", f"Cancelled by {actor}.")
