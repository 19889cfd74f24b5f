"""Tells the model the date, when input started the run and its context does not have today's."""

from itertools import takewhile

from django.utils import timezone

from agents_app.loop.claimed_run import ClaimedRun
from agents_app.models import Run
from agents_app.runs.progress import Progress
from sessions_app.context.entries import remark
from sessions_app.context.projection import Context
from sessions_app.context.size import size_of
from sessions_app.log.payloads import Notice, UserMsg

DATED_KINDS = ("date", "wake")


def tell_the_date(claimed: ClaimedRun, progress: Progress, context: Context) -> bool:
    """Log the date if it is needed and fits, and return whether it was logged."""
    if not _was_started_by_input(claimed.run, progress, context):
        return False
    definition = claimed.definition
    today = f"{timezone.now().astimezone(definition.zone):%A %Y-%m-%d}"
    if today in _last_told(context):
        return False
    notice = Notice(kind="date", text=f"Today is {today} ({definition.timezone}).")
    # If it forced a summary, that could sweep it away again, without end.
    size = context.size + size_of([remark(notice.note())]).times(context.ratio)
    if size.ceiling > context.limits.max_tokens:
        return False
    claimed.log(notice)
    return True


def _was_started_by_input(run: Run, progress: Progress, context: Context) -> bool:
    inputs = [seq for seq in (run.wake_seq, run.trigger_seq) if seq]
    if progress.steps:
        return any(seq <= progress.steps[0].built_at for seq in inputs)
    # A client may have posted a message without waking the agent, and then started a run.
    unanswered = takewhile(lambda entry: entry.message.role == "user", reversed(context.entries))
    return bool(inputs) or any(e.event and isinstance(e.event.body, UserMsg) for e in unanswered)


def _last_told(context: Context) -> str:
    for turn in reversed(context.turns):
        body = turn.said and turn.said.event and turn.said.event.body
        if isinstance(body, Notice) and body.kind in DATED_KINDS:
            return body.text
    return ""
