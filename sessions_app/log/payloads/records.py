"""What the console notes for people and audits. No model reads these."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field

from sessions_app.log.registry import REDACTED, Payload, joined, register
from sessions_app.messages import ModelProfile, Usage
from sessions_app.values import JsonObject, Value, dumps

REDACTION = "redaction"
ABANDONED = "abandoned"
"""The `finish` of a request that was sent, but whose reply nobody stayed to read."""


@register
class ModelCall(Payload):
    """One request to a model. It holds no messages: those are rebuilt from the log."""

    event_type = "MODEL_CALL"
    structure = frozenset({"purpose", "model", "built_at", "projection", "estimate", "step"})
    structure |= {"usage", "truncated", "cost", "latency_ms", "finish"}
    inline_chars = None

    purpose: str
    """`step` for an agent's turn, `summary`, or a purpose that another app registered."""
    model: str
    built_at: int
    projection: int
    digest: str
    estimate: int
    """The request's size by our own count, without help from the provider."""
    step: int | None = None
    profile: ModelProfile | None = None
    inputs: JsonObject = Field(default_factory=dict)
    """With `profile`, what rebuilding takes when the purpose is not `step`."""

    usage: Usage | None = None
    truncated: bool = False
    """The server counted far fewer tokens than it was sent, so `usage` calibrates nothing."""
    cost: float | None = None
    latency_ms: int = 0
    finish: str = ""
    error: str = ""

    @property
    def is_answered_step(self) -> bool:
        return self.purpose == "step" and not self.error

    @property
    def is_billed(self) -> bool:
        """Whether the provider charges for it, as it does once it has begun to answer."""
        return not self.error or bool(self.finish)

    def preview_text(self) -> str:
        what = f"Step {self.step}" if self.step else self.purpose.capitalize()
        return joined(f"{what}, by {self.model}", self.error)

    @classmethod
    def also_draws_on(cls, data: JsonObject) -> Collection[str]:
        match data.get("inputs"):
            case {"so_far": so_far} if so_far:
                return ("SUMMARY",)
            case {"known": known} if known:
                return ("MEMORIES_RECALLED",)
        return ()

    @classmethod
    def blank(cls, data: JsonObject) -> JsonObject:
        left = super().blank(data)
        if data.get("purpose") == "step" and "inputs" in data:
            left["inputs"] = data["inputs"]  # A step's inputs only point to events.
        return left | {"error": REDACTED} if data.get("error") else left


@register
class ReplyDiscarded(Payload):
    """What had come of a reply that could not be used. It is for people: no model is sent it."""

    event_type = "REPLY_DISCARDED"
    draws_on = ("ASSISTANT_MSG", "TOOL_CALL")

    text: str = ""
    reasoning: str = ""
    calls: tuple[str, ...] = ()
    """The names of the tools that it called. None was run."""


@register
class SealsDropped(Payload):
    """A provider refused its own signatures or ids. Earlier replies go back without them."""

    event_type = "SEALS_DROPPED"


class Verdict(Value):
    verdict: Literal["hold", "act", "escalate"]
    reason: str
    evidence: tuple[str, ...] = ()


@register
class RunEnded(Payload):
    event_type = "RUN_ENDED"
    structure = frozenset({"status", "trigger", "quiet"})
    inline_chars = None

    status: Literal["done", "failed", "cancelled"]
    trigger: str = ""
    error: str = ""
    verdict: Verdict | None = None
    flag: str = ""
    """Why the verdict deserves a look: it is missing, or it contradicts what the run did."""
    quiet: bool = False
    """Nobody asked for the run, it changed nothing, and nothing went wrong."""

    def preview_text(self) -> str:
        given = self.verdict
        verdict = f"{given.verdict.capitalize()}: {given.reason}" if given else None
        return joined(self.status.capitalize(), verdict, self.flag, self.error)

    @classmethod
    def also_draws_on(cls, data: JsonObject) -> Collection[str]:
        return ("TOOL_CALL",) if "verdict" in data else ()


@register
class WarningRaised(Payload):
    event_type = "WARNING"
    structure = frozenset({"code"})

    code: str
    text: str


@register
class SystemAction(Payload):
    event_type = "SYSTEM_ACTION"
    postable = frozenset({"action", "details"})
    spelled_out = frozenset({"details"})
    searchable = True

    action: str = Field(max_length=200)
    details: JsonObject | str = {}

    def preview_text(self) -> str:
        return joined(self.action, dumps(self.details) if self.details else None)


@register
class Redacted(Payload):
    """Names the events whose payloads were erased, and the digest of each one's tombstone."""

    event_type = "REDACTED"
    structure = frozenset({"seqs", "digests"})
    unmasked = frozenset({"digests"})
    inline_chars = None

    seqs: tuple[int, ...]
    digests: tuple[Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")], ...]
    reason: str = ""

    @property
    def entries(self) -> list[tuple[int, str]]:
        return list(zip(self.seqs, self.digests, strict=False))

    def slot(self) -> str:
        """A slot puts it in every context's window, where it starts an epoch."""
        return REDACTION

    def empties_slot(self) -> bool:
        return True
