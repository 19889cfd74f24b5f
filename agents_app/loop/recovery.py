"""After a failed step, logs what will let the next one succeed, or else fails the run."""

from agents_app.loop.claimed_run import ClaimedRun
from agents_app.loop.outages import fall_back
from agents_app.oversight.pausing import halt
from agents_app.runs.progress import Progress
from agents_app.tools.mcp.refused import leave_out_refused
from sessions_app.context.cut import find_cut
from sessions_app.context.entries import has_provider_data
from sessions_app.context.model_calls import Attempt
from sessions_app.context.overflow import may_be_too_long
from sessions_app.context.projection import Context
from sessions_app.llm.errors import AccessRefused, ContextOverflow, PicturesRefused, SealsRefused
from sessions_app.log.payloads import ImagesDropped, SealsDropped, Summary, SummaryRequested
from sessions_app.warnings import warn

MAX_OVERFLOWS = 4


def recover(
    claimed: ClaimedRun, progress: Progress, context: Context, model: str, attempt: Attempt
) -> None:
    """`model` is the name of the one that failed."""
    error, session = attempt.error, claimed.session
    assert error is not None
    has_images = any(entry.images for entry in context.entries)
    # A bare 413 is only a guess, unless pictures make the request far larger than its tokens.
    is_too_long = isinstance(error, ContextOverflow) and (has_images or not error.is_unexplained)
    if is_too_long and progress.overflows < MAX_OVERFLOWS:
        claimed.log(SummaryRequested(reason="overflow"))
    elif isinstance(error, PicturesRefused) and has_images:
        claimed.log(ImagesDropped())
        warn(session, "pictures", f"Pictures are left out. {error}", run_id=claimed.run.id)
    elif isinstance(error, SealsRefused) and any(map(has_provider_data, context.entries)):
        claimed.log(SealsDropped())
    elif leave_out_refused(claimed.run, error, context.instructions):
        claimed.forget_tools()
    elif not progress.overflows and _may_shrink(context) and may_be_too_long(session, attempt):
        claimed.log(SummaryRequested(reason="unexplained"))
    elif fall_back(claimed.agent, session, model, error):
        claimed.forget_tools()
    else:
        # A paused agent could not return from its fallback to its own model.
        if isinstance(error, AccessRefused) and not context.instructions.stands_in_for:
            halt(claimed.agent, session, str(error), whole_agent=True)
        raise error


def _may_shrink(context: Context) -> bool:
    """Tell whether a guess is worth a summary.

    A server that refuses everything must not wear the context down, one digest after another.
    """
    last = context.checkpoint
    is_digest = last and isinstance(last.body, Summary) and last.body.method == "digest"
    if last and is_digest and all(turn.built_at < last.seq for turn in context.turns):
        return False
    return find_cut(context, requested=True) is not None
