"""Every way in which a run ends."""

from datetime import datetime
from typing import Any, Literal

from django.db.models import F, QuerySet
from django.utils import timezone

from agents_app.loop.follow_up import alert_on_ending, failures_after, follow_up, send_answer
from agents_app.loop.open_request import abandon_request
from agents_app.models import Run
from agents_app.oversight.inbox import report_unknown_outcome, withdraw_requests
from agents_app.oversight.verdicts import flag_for, verdict_of
from agents_app.runs.progress import Progress, log_in_run, read_progress
from agents_app.triggers.webhooks.incidents import offer_room
from sessions_app.db.prepared import prepared_update
from sessions_app.errors import Conflict
from sessions_app.log.append import locked
from sessions_app.log.payloads import Notice, RunEnded, ToolResult
from sessions_app.work.leases import leased

Status = Literal["done", "failed", "cancelled"]
CANCELLED = Notice(
    kind="cancelled",
    text="Your operator cancelled the run that was under way. Do not carry out a one-off request "
    "that it left unfinished, unless you are asked again. Lasting instructions still hold.",
)


def end_run(run: Run, status: Status, error: str = "", cause: Exception | None = None) -> None:
    """Give every open call a result, log the ending, and queue a run for what came too late.

    Call it under the session's lock.
    """
    abandon_request(run, "The run ended")
    progress = read_progress(run)
    withdraw_requests(run)
    for state in progress.open_calls:
        if state.may_have_acted:
            report_unknown_outcome(run, state, "The run ended while the tool ran.")
        else:
            text = f"Not run. The run ended first. {error}".strip()
            result = ToolResult(call_id=state.call_id, text=text, is_error=True, outcome="refused")
            log_in_run(run, result, cause=state.event)

    [event] = log_in_run(run, _ending(run, progress, status, error))
    ending = event.as_a(RunEnded)
    run.failures = failures_after(run, ending, cause)
    _close(run, status, ending.error.replace("\0", ""))
    alert_on_ending(run, event, cause)
    send_answer(run, progress, event)
    follow_up(run, progress, ending, cause)
    offer_room(run.agent)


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
    _mark_ended(run.pk, status, error, run.failures, timezone.now())


@prepared_update
def _mark_ended(
    pk: str, status: str, error: str, failures: int, now: datetime
) -> tuple[QuerySet[Run], dict[str, Any]]:
    ending = {"status": status, "error": error, "failures": failures, "finished_at": now}
    # The new generation also fences off any worker that still believes it holds the run.
    released = {"lease_until": None, "generation": F("generation") + 1}
    return Run.objects.filter(pk=pk), ending | released | {"encrypted_arguments": ""}


def cancel_run(run: Run, *, actor: str) -> None:
    """End the run now. If a tool is changing something, its result is awaited first."""
    with locked(run.session):
        run.refresh_from_db(fields=["status", "finished_at", "failures", "cancelled_by"])
        if run.finished_at:
            raise Conflict(f"The run has ended already: it is {run.status}.", code="run_ended")
        was_told = bool(run.cancelled_by)
        # What asked for this run is cancelled with it. What asks later gets another.
        run.cancelled_by, run.wake_seq, run.trigger_seq = actor, 0, 0
        run.save(update_fields=["cancelled_by", "wake_seq", "trigger_seq"])
        # Only now that the row is locked can its worker send no further request.
        run.refresh_from_db(fields=["open_request"])
        abandon_request(run, "The run was cancelled")
        if not was_told:
            log_in_run(run, CANCELLED)
        is_held = leased(Run.objects.filter(pk=run.pk)).exists()
        if not (is_held and any(call.may_have_acted for call in read_progress(run).open_calls)):
            end_cancelled(run)


def end_cancelled(run: Run) -> None:
    # With its colon, `token:NAME` would be masked as a secret.
    end_run(run, "cancelled", f"Cancelled by {run.cancelled_by.replace(':', ' ', 1)}.")
