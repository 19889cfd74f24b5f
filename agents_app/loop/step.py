"""One step: build the context, call the model, and log its reply together with its calls."""

import secrets
import time
from collections.abc import Callable
from functools import partial

from django.utils import timezone

from agents_app.loop.claimed_run import ClaimedRun, RunFailed
from agents_app.loop.memory import recall
from agents_app.loop.open_request import note_logged, note_sent
from agents_app.loop.start import refresh_instructions
from agents_app.loop.summaries import FAILURES_TO_GIVE_UP_WAITING, summarise_soon
from agents_app.models import Run
from agents_app.oversight.budgets import DailyBudget
from agents_app.oversight.pausing import halt
from agents_app.runs.instructions import model_of
from agents_app.runs.progress import Progress
from sessions_app.context import projection
from sessions_app.context.compaction import write_fallback_summary
from sessions_app.context.cut import find_cut
from sessions_app.context.derive import request_for
from sessions_app.context.model_calls import Attempt, call_model, warn_if_truncated
from sessions_app.context.projection import Context
from sessions_app.errors import ModelError
from sessions_app.live import partial_replies
from sessions_app.llm.connections import connect
from sessions_app.llm.errors import AccessRefused, ContextOverflow, PicturesRefused
from sessions_app.llm.replies import wrote_call_as_text
from sessions_app.log.event import Draft
from sessions_app.log.payloads import (
    AssistantMsg,
    ImagesDropped,
    Notice,
    SummaryRequested,
    ToolCall,
)
from sessions_app.messages import ProposedCall, Reply
from sessions_app.values import well_formed
from sessions_app.warnings import warn

MAX_OVERFLOWS = 4
MAX_REPROMPTS = 2
REPROMPT = Notice(
    kind="reprompt",
    text="You wrote a tool call as text, so nothing was run. Make a real tool call instead.",
)


def take_step(claimed: ClaimedRun, progress: Progress) -> None:
    if not claimed.is_briefed:
        refresh_instructions(claimed)
    claimed.is_briefed = False
    context = recall(claimed)
    budget = DailyBudget(claimed.agent, claimed.session)
    context = _made_to_fit(context, claimed, progress, budget)
    budget.permit(context.tokens)

    try:
        attempt = call_model(
            connect(model_of(claimed.definition, claimed.session)),
            request_for(context),
            purpose="step",
            version=projection.VERSION,
            built_at=context.at,
            estimate=context.estimate,
            step=len(progress.steps) + 1,
            on_sending=partial(note_sent, claimed),
            on_progress=_streaming(claimed),
        )
        with claimed.writing():
            _record(claimed, attempt, progress)
            budget.charge(attempt.record)
            note_logged(claimed.run)
    finally:
        partial_replies.publish(claimed.session, "")
    warn_if_truncated(claimed.session, attempt.record)

    if attempt.error:
        _recover(claimed, progress, context, attempt.error)
    elif attempt.reply and _is_call_in_text(attempt.reply) and not _may_reprompt(progress):
        raise RunFailed("The model keeps writing tool calls as text. Check its chat template.")


def _recover(claimed: ClaimedRun, progress: Progress, context: Context, error: ModelError) -> None:
    """Log what will let the next step succeed. If nothing will, raise the error."""
    if isinstance(error, ContextOverflow) and progress.overflows < MAX_OVERFLOWS:
        claimed.log(SummaryRequested(reason="overflow"))
    elif isinstance(error, PicturesRefused) and any(entry.images for entry in context.entries):
        claimed.log(ImagesDropped())
        warn(claimed.session, "pictures", f"Pictures are left out. {error}", run_id=claimed.run.id)
    else:
        if isinstance(error, AccessRefused):
            halt(claimed.agent, claimed.session, str(error), whole_agent=True)
        raise error


def _made_to_fit(
    context: Context, claimed: ClaimedRun, progress: Progress, budget: DailyBudget
) -> Context:
    """Under the cap a step never waits for a summary. At the cap it waits, but not for ever."""
    while (through := find_cut(context)) is not None:
        job = summarise_soon(claimed.session)
        if not context.left_out and not (progress.overflows and context.summary_requested):
            break

        budget.permit(context.tokens)  # A spent budget must not cost the context a digest.
        since = claimed.run.blocked_since or timezone.now()
        if job.failures >= FAILURES_TO_GIVE_UP_WAITING:
            because = job.last_error
        elif (timezone.now() - since).total_seconds() >= claimed.definition.summary_wait:
            because = "The summariser took longer than summary_wait."
        else:
            Run.objects.filter(pk=claimed.run.pk).update(blocked_since=since)
            raise claimed.requeue(seconds=1)
        write_fallback_summary(claimed.session, context, through, because)
        context = claimed.context()

    if claimed.run.blocked_since:
        Run.objects.filter(pk=claimed.run.pk).update(blocked_since=None)
    return context


def _streaming(claimed: ClaimedRun) -> Callable[[str], None]:
    """Show the reply as it comes, and abandon it soon after the run is cancelled."""
    checked = time.monotonic()

    def on_progress(text: str) -> None:
        nonlocal checked
        partial_replies.publish(claimed.session, text)
        if time.monotonic() - checked > 0.4:
            claimed.lease.check()
            checked = time.monotonic()

    return on_progress


def _record(claimed: ClaimedRun, attempt: Attempt, progress: Progress) -> None:
    call = attempt.draft()
    call.correlation_id = claimed.run.correlation_id
    drafts, reply = [call], attempt.reply
    if reply:
        if reply.text.strip() or reply.thinking or reply.layout:
            said = AssistantMsg(text=reply.text, thinking=reply.thinking, layout=reply.layout)
            drafts.append(Draft(said, cause=call))
        for proposed in reply.calls:
            tool = claimed.tools.get(proposed.name)
            drafts.append(
                Draft(_logged(proposed), cause=call, keep_keys=tool.keep_keys if tool else ())
            )
        if _is_call_in_text(reply) and _may_reprompt(progress):
            drafts.append(Draft(REPROMPT, cause=call))
    claimed.log(*drafts)
    if reply and reply.finish == "length":
        text = "A reply was cut off at the model's output limit. Raise max_output_tokens."
        warn(claimed.session, "cut-off", text, run_id=claimed.run.id)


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
