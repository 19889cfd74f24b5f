"""One step: build the context, call the model, and log its reply together with its calls."""

import secrets
import time
from collections.abc import Callable
from functools import partial

from django.utils import timezone

from agents_app.loop.bad_replies import REPROMPT, is_call_in_text, judged, remains_of
from agents_app.loop.claimed_run import ClaimedRun
from agents_app.loop.dates import tell_the_date
from agents_app.loop.memory import recall
from agents_app.loop.open_request import note_logged, note_sent
from agents_app.loop.recovery import recover
from agents_app.loop.start import refresh_instructions
from agents_app.loop.summaries import FAILURES_TO_GIVE_UP_WAITING, summarise_soon
from agents_app.loop.unmasked_arguments import keep_unmasked
from agents_app.models import Run
from agents_app.oversight.budgets import DailyBudget
from agents_app.runs.model_choice import model_of
from agents_app.runs.progress import Progress
from agents_app.runs.queue import is_unattended
from sessions_app.context import projection
from sessions_app.context.compaction import write_fallback_summary
from sessions_app.context.cut import find_cut
from sessions_app.context.derive import request_for
from sessions_app.context.model_calls import (
    Attempt,
    call_model,
    take_share_of_model,
    warn_if_truncated,
)
from sessions_app.context.projection import Context
from sessions_app.live import partial_replies
from sessions_app.llm.connections import connect
from sessions_app.log.event import Draft
from sessions_app.log.payloads import (
    AssistantMsg,
    ToolCall,
)
from sessions_app.messages import ProposedCall
from sessions_app.values import well_formed
from sessions_app.warnings import warn


def take_step(claimed: ClaimedRun, progress: Progress) -> None:
    if not claimed.is_briefed:
        refresh_instructions(claimed)
    claimed.is_briefed = False
    # The call would take it too, but by then a context would have been built for nothing.
    take_share_of_model(model_of(claimed.definition, claimed.session))
    context = recall(claimed)
    budget = DailyBudget(claimed.agent, claimed.session)
    context = _made_to_fit(context, claimed, progress, budget)
    if tell_the_date(claimed, progress, context):
        context = _made_to_fit(claimed.context(), claimed, progress, budget)
    budget.permit(context.tokens)

    # The request is in the logged model's protocol, whichever should answer by now.
    model = context.instructions.model
    assert model is not None
    try:
        attempt = call_model(
            connect(model.name),
            request_for(context),
            purpose="step",
            version=projection.VERSION,
            built_at=context.at,
            estimate=context.estimate,
            step=len(progress.steps) + 1,
            on_sending=partial(note_sent, claimed),
            on_progress=_streaming(claimed),
        )
        attempt = judged(attempt, progress, is_unattended=is_unattended(claimed.run))
        with claimed.writing():
            _record(claimed, attempt)
            budget.charge(attempt.record)
            note_logged(claimed.run)
    finally:
        partial_replies.publish(claimed.session, "")
    warn_if_truncated(claimed.session, attempt.record)

    if attempt.error:
        recover(claimed, progress, context, model.name, attempt)


def _made_to_fit(
    context: Context, claimed: ClaimedRun, progress: Progress, budget: DailyBudget
) -> Context:
    """Ask for a summary if one is due, and wait for it only at the cap, and not for ever."""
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


def _record(claimed: ClaimedRun, attempt: Attempt) -> None:
    call = attempt.draft()
    call.correlation_id = claimed.run.correlation_id
    drafts, reply = [call], attempt.reply
    if reply and attempt.error:
        if remains := remains_of(reply):
            drafts.append(Draft(remains, cause=call))
    elif reply:
        if reply.text.strip() or reply.thinking or reply.layout:
            said = AssistantMsg(text=reply.text, thinking=reply.thinking, layout=reply.layout)
            drafts.append(Draft(said, cause=call))
        for proposed in reply.calls:
            tool = claimed.tools.get(proposed.name)
            drafts.append(
                Draft(_logged(proposed), cause=call, keep_keys=tool.keep_keys if tool else ())
            )
        if is_call_in_text(reply):
            drafts.append(Draft(REPROMPT, cause=call))
    keep_unmasked(claimed.run, drafts, claimed.log(*drafts))
    if reply and not attempt.error and reply.finish == "length":
        text = "A reply was cut off at the model's output limit. Raise max_output_tokens."
        warn(claimed.session, "cut-off", text, run_id=claimed.run.id)


def _logged(proposed: ProposedCall) -> ToolCall:
    """Give the call an id of our own, since providers leave theirs out and repeat them."""
    return ToolCall(
        call_id=f"call_{secrets.token_hex(6)}",
        name=well_formed(proposed.name)[:500],
        arguments=proposed.arguments,
        provider_id=proposed.provider_id,
        problem=proposed.problem,
        raw_arguments=proposed.raw_arguments if proposed.problem else "",
    )
