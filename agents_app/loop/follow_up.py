"""What follows a run: word for the operator, and another run for input that it did not read."""

import re
from datetime import timedelta

from django.utils import timezone

from agents_app.loop.bad_replies import UnusableReply
from agents_app.loop.stuck import Stuck
from agents_app.models import Run
from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.budgets import OverBudget, next_midnight
from agents_app.oversight.notifications import send_text
from agents_app.oversight.pausing import halt
from agents_app.runs.progress import Progress
from agents_app.runs.queue import dispatch, is_unattended, new_run
from sessions_app.log.event import Event
from sessions_app.log.payloads import AssistantMsg, RunEnded
from sessions_app.log.read import get_event

RETRY_AFTER = (timedelta(minutes=1), timedelta(minutes=5))
"""For unread input, after the first and second failure in a row. The third raises an alert."""

_AMOUNT = re.compile(r"(?<![\w-])\d[\d.,]*")


def failures_after(run: Run, ending: RunEnded, cause: Exception | None) -> int:
    """How many of the session's runs have now failed in a row."""
    if ending.status == "done":
        return 0
    # A budget that midnight renews does not say that anything is broken.
    return run.failures + (ending.status == "failed" and not isinstance(cause, OverBudget))


def alert_on_ending(run: Run, event: Event, cause: Exception | None) -> None:
    agent, session, ending = run.agent, run.session, event.as_a(RunEnded)
    if ending.verdict and ending.verdict.verdict == "escalate":
        # The same words with other numbers are the same matter. Other words may be a new one.
        key = f"escalation:{session.pk}:{_AMOUNT.sub('#', ending.verdict.reason)}"
        text = f"{agent.name} escalates: {ending.verdict.reason}"
        raise_alert(agent, session, text, key=key, cause=event)
    if isinstance(cause, Stuck):
        raise_alert(agent, session, ending.error, key=f"stuck:{ending.error}", cause=event)
    if isinstance(cause, UnusableReply) and is_unattended(run):
        text = f"A run of {agent.name} failed. {ending.error}"
        raise_alert(agent, session, text, key=f"unusable-reply:{ending.error}", cause=event)

    if ending.status == "failed" and not isinstance(cause, OverBudget):
        text = f"{run.failures} runs in a row have failed. The last: {ending.error}"
        if run.failures > len(RETRY_AFTER):
            raise_alert(agent, session, text, key=f"failed-runs:{session.pk}", cause=event)
        if run.failures >= agent.definition.max_failed_runs:
            halt(agent, session, text, whole_agent=session.name == agent.name)


def send_answer(run: Run, progress: Progress, event: Event) -> None:
    """Send the run's last words to the channels that take answers, unless it was a conversation."""
    agent, session, ending = run.agent, run.session, event.as_a(RunEnded)
    is_a_report = run.trigger_seq or (session.name == agent.name and not run.wake_seq)
    if ending.status != "done" or not is_a_report or session.forked_from_id:
        return
    said = progress.steps[-1].said if progress.steps else None
    text = said.as_a(AssistantMsg).text.strip() if said else ""
    if text := text or (ending.verdict.reason if ending.verdict else ""):
        title = f"Answer from {agent.name}" + (f": {session}" if session.name != agent.name else "")
        path = f"{session.get_absolute_url()}?at={(said or event).seq}"
        send_text(agent, "answer", title, text, path)


def follow_up(run: Run, progress: Progress, ending: RunEnded, cause: Exception | None) -> None:
    wake_seq, trigger_seq = (
        seq if seq > progress.seen else 0 for seq in (run.wake_seq, run.trigger_seq)
    )
    if not wake_seq and not trigger_seq:
        return

    now = timezone.now()
    # If the run never got to try the input, nothing says that the next one will fail too.
    is_untried = 0 < progress.attempted_at < max(wake_seq, trigger_seq)
    if isinstance(cause, OverBudget):
        trigger, due_at = "retry", next_midnight(run.agent)
    elif ending.status == "failed" and not is_untried:
        if run.failures > len(RETRY_AFTER):
            return
        trigger, due_at = "retry", now + RETRY_AFTER[run.failures - 1]
    elif wake_seq:
        trigger, due_at = "feedback", now
    else:
        trigger, due_at = "trigger", now + timedelta(seconds=run.agent.definition.debounce)

    unread = get_event(run.session, wake_seq or trigger_seq)
    following = new_run(run.agent, run.session, trigger, cause=unread, due_at=due_at)
    Run.objects.filter(pk=following.pk).update(
        after_seq=max(run.after_seq, progress.seen),
        wake_seq=wake_seq,
        trigger_seq=trigger_seq,
        depth=run.depth,
    )
    dispatch(following)
