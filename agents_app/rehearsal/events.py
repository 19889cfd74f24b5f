"""The events of a rehearsal's own session. No agent reads them, and none is a real call."""

from typing import Literal

from agents_app.definition.rules import Rule
from sessions_app.log.registry import ALL_TYPES, Payload, joined, register
from sessions_app.messages import Layout, Thinking, ToolSpec
from sessions_app.values import JsonObject, Value

TrialVerdict = Literal["passed", "failed", "answered", "not_judged"]
"""`answered` is for a sample, of which nothing is expected."""


class Order(Value):
    text: str
    session: int | None = None
    """The key of the one session that it covers. None covers them all."""


class Variant(Value):
    """All that an agent brings to a past step. None leaves a part as it was recorded."""

    model: str
    other_models: tuple[str, ...] = ()
    any_model: bool = False
    redefined_models: tuple[str, ...] = ()
    """Those whose settings come from an agent file, and not from the console."""
    system: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    mcp_tools: tuple[str, ...] = ()
    """Patterns. No server is asked, so these tools have the schemas that the step had."""
    orders: tuple[Order, ...] = ()
    rules: tuple[Rule, ...] = ()


@register
class RehearsalStarted(Payload):
    event_type = "REHEARSAL_STARTED"
    template = "events/rehearsed.html"
    private = True
    draws_on = ("INSTRUCTIONS", "FEEDBACK", "SETTINGS_CHANGED")
    inline_chars = None

    changes: tuple[str, ...] = ()
    before: Variant | None = None
    after: Variant | None = None
    judge: str = ""
    """The model that answers the cases' questions, for both sides."""

    def variant(self, side: str) -> Variant | None:
        return self.after if side == "after" else self.before

    def preview_text(self) -> str:
        return joined(*self.changes) or "The agent as it is."


@register
class Expectation(Payload):
    """A case as it read when it was rehearsed. With neither condition nor question, a sample."""

    event_type = "REHEARSAL_CASE"
    template = "events/rehearsed.html"
    private = True
    draws_on = (ALL_TYPES,)
    inline_chars = None

    name: str
    expect: str = ""
    question: str = ""

    def preview_text(self) -> str:
        return joined(self.name, self.expect, self.question)


class RehearsedCall(Value):
    tool: str
    args: JsonObject = {}
    then: Literal["allow", "ask", "deny"] = "allow"
    reasons: tuple[str, ...] = ()
    """Those of the rules that would have fired."""
    result_seq: int | None = None
    """The result that the same call got in the original run, if it was made there."""


@register
class RehearsedReply(Payload):
    event_type = "REHEARSAL_REPLY"
    template = "events/rehearsed.html"
    private = True
    draws_on = (ALL_TYPES,)
    inline_chars = None

    text: str
    calls: tuple[RehearsedCall, ...] = ()
    thinking: tuple[Thinking, ...] = ()
    layout: Layout | None = None

    @property
    def goes_on(self) -> bool:
        """Whether every call has a recorded result, so that the model can be asked again."""
        return bool(self.calls) and all(c.result_seq and c.then != "deny" for c in self.calls)

    def preview_text(self) -> str:
        return joined(self.text, *(f"Would call {call.tool}" for call in self.calls))


@register
class TrialEnded(Payload):
    event_type = "REHEARSAL_VERDICT"
    template = "events/rehearsed.html"
    private = True
    draws_on = (ALL_TYPES,)
    structure = frozenset({"verdict"})
    repeats_cause = True

    verdict: TrialVerdict
    reason: str = ""

    def preview_text(self) -> str:
        return joined(self.verdict.replace("_", " ").capitalize(), self.reason)
