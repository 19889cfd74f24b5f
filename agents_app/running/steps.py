"""One step: build the context, call the model, and log its reply together with its calls."""

import secrets
import time
from collections.abc import Callable
from functools import partial

from django.utils import timezone

from agents_app.briefing import model_of
from agents_app.memory import recall
from agents_app.models import Run
from agents_app.oversight.budgets import DailyBudget
from agents_app.oversight.pausing import halt
from agents_app.running.open_request import note_logged, note_sent
from agents_app.running.opening import brief
from agents_app.running.progress import Progress
from agents_app.running.shift import RunFailed, Shift
from agents_app.summaries import FAILURES_TO_GIVE_UP_WAITING, summarise_soon
from sessions_app.connections import connect
from sessions_app.context.calls import Attempt, call_model, warn_if_truncated
from sessions_app.context.compaction import write_digest
from sessions_app.context.cut import find_cut
from sessions_app.context.derive import request_for
from sessions_app.context.projection import Context
from sessions_app.live import provisional
from sessions_app.llm.errors import AccessRefused, ContextOverflow, ModelError, PicturesRefused
from sessions_app.llm.replies import wrote_call_as_text
from sessions_app.llm.types import ProposedCall, Reply
from sessions_app.log.canonical import well_formed
from sessions_app.log.event import Draft
from sessions_app.log.payloads import (
    AssistantMsg,
    ImagesDropped,
    Notice,
    SummaryRequested,
    ToolCall,
)
from sessions_app.warnings import warn

MAX_OVERFLOWS = 4
MAX_REPROMPTS = 2
REPROMPT = Notice(
    kind="reprompt",
    text="You wrote a tool call as text, so nothing was run. Make a real tool call instead.",
)


def take_step(shift: Shift, progress: Progress) -> None:
    if not shift.is_briefed:
        brief(shift)
    shift.is_briefed = False
    context = recall(shift)
    budget = DailyBudget(shift.agent, shift.session)
    context = _made_to_fit(context, shift, progress, budget)
    budget.permit(context.tokens)

    try:
        attempt = call_model(
            connect(model_of(shift.definition, shift.session)),
            request_for(context),
            purpose="step",
            built_at=context.at,
            estimate=context.estimate,
            step=len(progress.steps) + 1,
            on_sending=partial(note_sent, shift),
            on_progress=_streaming(shift),
        )
        with shift.writing():
            _record(shift, attempt, progress)
            budget.charge(attempt.record)
            note_logged(shift.run)
    finally:
        provisional.publish(shift.session, "")
    warn_if_truncated(shift.session, attempt.record)

    if attempt.error:
        _recover(shift, progress, context, attempt.error)
    elif attempt.reply and _is_call_in_text(attempt.reply) and not _may_reprompt(progress):
        raise RunFailed("The model keeps writing tool calls as text. Check its chat template.")


def _recover(shift: Shift, progress: Progress, context: Context, error: ModelError) -> None:
    """Log what will let the next step succeed. If nothing will, raise the error."""
    if isinstance(error, ContextOverflow) and progress.overflows < MAX_OVERFLOWS:
        shift.log(SummaryRequested(reason="overflow"))
    elif isinstance(error, PicturesRefused) and any(entry.images for entry in context.entries):
        shift.log(ImagesDropped())
        warn(shift.session, "pictures", f"Pictures are left out. {error}", run_id=shift.run.id)
    else:
        if isinstance(error, AccessRefused):
            halt(shift.agent, shift.session, str(error), whole_agent=True)
        raise error


def _made_to_fit(
    context: Context, shift: Shift, progress: Progress, budget: DailyBudget
) -> Context:
    """Under the cap a step never waits for a summary. At the cap it waits, but not for ever."""
    while (through := find_cut(context)) is not None:
        job = summarise_soon(shift.session)
        if not context.left_out and not (progress.overflows and context.summary_requested):
            break

        budget.permit(context.tokens)  # A spent budget must not cost the context a digest.
        since = shift.run.blocked_since or timezone.now()
        if job.failures >= FAILURES_TO_GIVE_UP_WAITING:
            because = job.last_error
        elif (timezone.now() - since).total_seconds() >= shift.definition.summary_wait:
            because = "The summariser took longer than summary_wait."
        else:
            Run.objects.filter(pk=shift.run.pk).update(blocked_since=since)
            raise shift.requeue(seconds=1)
        write_digest(shift.session, context, through, because)
        context = shift.context()

    if shift.run.blocked_since:
        Run.objects.filter(pk=shift.run.pk).update(blocked_since=None)
    return context


def _streaming(shift: Shift) -> Callable[[str], None]:
    """Show the reply as it comes, and abandon it soon after the run is cancelled."""
    checked = time.monotonic()

    def on_progress(text: str) -> None:
        nonlocal checked
        provisional.publish(shift.session, text)
        if time.monotonic() - checked > 0.4:
            shift.lease.check()
            checked = time.monotonic()

    return on_progress


def _record(shift: Shift, attempt: Attempt, progress: Progress) -> None:
    call = attempt.draft()
    call.correlation_id = shift.run.correlation_id
    drafts, reply = [call], attempt.reply
    if reply:
        if reply.text.strip() or reply.thinking:
            drafts.append(Draft(AssistantMsg(text=reply.text, thinking=reply.thinking), cause=call))
        for proposed in reply.calls:
            tool = shift.tools.get(proposed.name)
            drafts.append(
                Draft(_logged(proposed), cause=call, keep_keys=tool.keep_keys if tool else ())
            )
        if _is_call_in_text(reply) and _may_reprompt(progress):
            drafts.append(Draft(REPROMPT, cause=call))
    shift.log(*drafts)
    if reply and reply.finish == "length":
        text = "A reply was cut off at the model's output limit. Raise max_output_tokens."
        warn(shift.session, "cut-off", text, run_id=shift.run.id)


def _logged(proposed: ProposedCall) -> ToolCall:
    """Under an id of our own, since providers leave theirs out and repeat them."""
    return ToolCall(
        call_id=f"call_{secrets.token_hex(6)}",
        name=well_formed(proposed.name)[:500],
        arguments=proposed.arguments,
        provider_id=proposed.provider_id,
        problem=proposed.problem,
        raw_arguments=proposed.raw_arguments if proposed.problem else "",
    )


def _is_call_in_text(reply: Reply) -> bool:
    return not reply.calls and wrote_call_as_text(reply.text)


def _may_reprompt(progress: Progress) -> bool:
    return progress.notices.count(REPROMPT.kind) < MAX_REPROMPTS
