"""An agent's rules, as the agent file gives them."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from agents_app.definition.fields import Duration
from agents_app.expressions import check_expression
from sessions_app.values import Value

RULE_VARIABLES = ("args", "tool", "command", "observation", "state", "calls")


def _reading(*variables: str) -> AfterValidator:
    return AfterValidator(lambda source: check_expression(source, variables))


class Rule(Value):
    """A rule matches when `when` holds and, if it sets any bounds, the call would break one."""

    tool: str = Field(min_length=1, max_length=200)
    """A tool's name, or a pattern such as `stop_*`."""
    when: Annotated[str, _reading(*RULE_VARIABLES)] | None = None
    then: Literal["allow", "ask", "deny"] = "deny"
    reason: str = Field("", max_length=2000)

    max_per_run: int | None = Field(None, ge=0)
    max_calls: int | None = Field(None, ge=0)
    per: Duration | None = Field(None, gt=0)
    cooldown: Duration | None = Field(None, gt=0)
    requires: str | None = None
    """A tool that must have succeeded earlier in the run, for the same `resource` if one is set."""
    resource: Annotated[str, _reading("args")] | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.max_calls is None) != (self.per is None):
            raise ValueError("`max_calls` and `per` go together")
        if self.resource and not (self.cooldown or self.requires):
            raise ValueError("`resource` applies only with `cooldown` or `requires`")
        if self.has_bounds and self.then == "allow":
            raise ValueError("Breaking a limit can ask or deny, but not allow")
        if not self.has_bounds and "then" not in self.model_fields_set:
            raise ValueError('A rule needs `then`: "allow", "ask" or "deny"')
        return self

    @property
    def has_bounds(self) -> bool:
        bounds = (self.max_per_run, self.max_calls, self.cooldown, self.requires)
        return any(bound is not None for bound in bounds)

    def covers(self, tool: str) -> bool:
        return fnmatchcase(tool, self.tool)


class EventTrigger(Value):
    """Wakes the agent when such an event is logged in another agent's session."""

    agent: str = Field(min_length=1, max_length=64)
    event_type: str = Field(pattern=r"^[A-Z][A-Z0-9_]{0,63}$")
    when: Annotated[str, _reading("payload")] | None = None
    sessions: Literal["main", "all"] = "main"
    """Which of that agent's sessions are watched. A fork never is."""
