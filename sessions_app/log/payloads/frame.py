"""What frames a conversation: instructions, working state, and the checkpoints that shorten it."""

from typing import Literal

from pydantic import Field

from sessions_app.log.payloads.limits import Limits
from sessions_app.log.registry import CONTEXT_TYPES, Payload, register
from sessions_app.messages import ModelProfile, ToolSpec
from sessions_app.values import JsonObject, dumps

CHECKPOINT = "checkpoint"


@register
class Instructions(Payload):
    """All that shapes a request apart from its messages. Logged whenever any of it changes."""

    event_type = "INSTRUCTIONS"
    structure = frozenset({"model", "limits", "stands_in_for"})
    inline_chars = None

    text: str
    tools: tuple[ToolSpec, ...] = ()
    model: ModelProfile | None = None
    limits: Limits = Limits()
    stands_in_for: str = ""
    """The name of the agent's own model, while `model` is its fallback."""

    def slot(self) -> str:
        return "instructions"


@register
class State(Payload):
    event_type = "STATE"
    section = "state"
    draws_on = ("TOOL_CALL",)
    spelled_out = frozenset({"values"})
    inline_chars = None

    values: JsonObject = {}

    def note(self) -> str:
        return f"Your working state is now:\n{dumps(self.values)}"

    def slot(self) -> str:
        return "state"


class Checkpoint(Payload):
    """Stands in, in the context only, for every event up to `through`."""

    section = "summary"
    structure = frozenset({"through", "previous", "in_force", "unseen", "unseen_tokens"})
    inline_chars = None

    through: int | None = None
    """None, as when a client posts a summary, covers everything before the checkpoint."""
    previous: int | None = None
    """The checkpoint that this one was written from."""
    in_force: tuple[int, ...] | None = None
    """The events in force when it was written, so that nothing older has to be read."""
    unseen: tuple[int, ...] = ()
    """Covered input that no step had read yet, and which therefore stays in its own words."""
    unseen_tokens: int = Field(0, ge=0)
    """Each of those is clipped to this."""

    def slot(self) -> str:
        return CHECKPOINT


@register
class Summary(Checkpoint):
    event_type = "SUMMARY"
    structure = Checkpoint.structure | {"method", "first", "tokens_before"}
    postable = frozenset({"text"})
    draws_on = (CONTEXT_TYPES,)

    text: str = Field(max_length=1_000_000)
    method: Literal["model", "digest", "correction"] | None = None
    first: int | None = None
    """The first event that this summary replaced, beyond those that earlier summaries had."""
    tokens_before: int | None = None
    """The size of the source: those events and the previous summary."""

    def note(self) -> str:
        if self.method == "digest":
            label = "Digest of earlier events, made without a model and therefore incomplete"
        else:
            label = "Summary of earlier events"
        return f"{label}:\n{self.text}"


@register
class Reset(Checkpoint):
    event_type = "RESET"

    def note(self) -> str:
        return "Notice from the console: your operator cleared the earlier context."


@register
class SummaryRequested(Payload):
    """Asks for a summary although the context is under its threshold."""

    event_type = "SUMMARY_REQUESTED"
    structure = frozenset({"reason"})

    reason: Literal["operator", "overflow", "unexplained"]
    """`unexplained` is for a refusal that gave no reason, of a request that may be too long."""
