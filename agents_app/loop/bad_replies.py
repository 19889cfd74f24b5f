"""Recognises a reply that must not count as an answer, and one that deserves another try. Pure."""

from dataclasses import replace

from agents_app.runs.progress import Progress
from sessions_app.context.model_calls import Attempt
from sessions_app.errors import ModelError
from sessions_app.llm.replies import wrote_call_as_text
from sessions_app.log.payloads import Notice, ReplyDiscarded
from sessions_app.messages import Reply

MAX_REPROMPTS = 2
REPROMPT = Notice(
    kind="reprompt",
    text="You wrote a tool call as text, so nothing was run. Make a real tool call instead.",
)


class UnusableReply(ModelError):
    """The provider answered, but the run cannot go on from that answer, nor end on it."""


def judged(attempt: Attempt, progress: Progress, *, is_unattended: bool) -> Attempt:
    """Return the attempt, as a failed one if its reply is unusable.

    Its input then counts as unread, and not even a crash can turn the reply into a run's end.
    """
    if not (attempt.reply and (flaw := _flaw_in(attempt.reply, progress, is_unattended))):
        return attempt
    record = attempt.record.model_copy(update={"error": flaw})
    return replace(attempt, record=record, error=UnusableReply(flaw))


def remains_of(reply: Reply) -> ReplyDiscarded | None:
    remains = ReplyDiscarded(
        text=reply.text.strip(),
        reasoning="\n\n".join(piece.text for piece in reply.thinking),
        calls=tuple(call.name[:64] for call in reply.calls),
    )
    return remains if remains != ReplyDiscarded() else None


def is_call_in_text(reply: Reply) -> bool:
    return not reply.calls and wrote_call_as_text(reply.text)


def _flaw_in(reply: Reply, progress: Progress, is_unattended: bool) -> str | None:
    is_blank = not (reply.text.strip() or reply.calls)
    if reply.finish == "refusal":
        return "The model refused to answer, or its provider filtered the reply."
    if is_blank and reply.finish == "length":
        return "The model reached its output limit before it answered. Raise max_output_tokens."
    # After its tools have run, a model may well have nothing to add.
    if is_blank and is_unattended and not progress.steps:
        return "The model gave no answer and called no tool."
    if is_call_in_text(reply) and progress.notices.count(REPROMPT.kind) >= MAX_REPROMPTS:
        return "The model keeps writing tool calls as text. Check its chat template."
    return None
