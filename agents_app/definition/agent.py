"""One `[agents.NAME]` table of the agent file."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from agents_app.definition.fields import Duration, Name, Retention, Variable, spoken
from agents_app.definition.monitors import MAX_MONITORS, Monitor
from agents_app.definition.notify import Subscription
from agents_app.definition.rules import EventTrigger, Rule
from agents_app.definition.tools import McpServer, ToolDefinition
from agents_app.definition.webhooks import Webhook
from memory_app.learning.review import Review
from sessions_app.log.payloads.limits import Limits
from sessions_app.values import Value


class Budget(Value):
    tokens_per_day: int | None = Field(None, ge=0)
    cost_per_day: float | None = Field(None, ge=0, allow_inf_nan=False)
    """In US dollars."""


@dataclass(frozen=True)
class Capabilities:
    """What can be done with an agent. Ask this, rather than what kind of agent it is."""

    be_run: bool
    """The console's own loop runs it, with its instructions and tools."""
    be_summarised: bool
    """The console builds its context, and keeps that short."""
    use_gateway: bool


_OWN = Capabilities(be_run=True, be_summarised=True, use_gateway=False)
_EXTERNAL = Capabilities(be_run=False, be_summarised=False, use_gateway=True)


class AgentDefinition(Value):
    model_config = ConfigDict(serialize_by_alias=True)

    model: Name
    external: bool = False
    """It runs elsewhere, and calls its model through the gateway."""
    other_models: tuple[Name, ...] = Field((), alias="models", max_length=20)
    """Further models of an external agent. A request goes to the one that it names."""
    any_model: bool = False
    """Whether a request that names none of them goes to `model`'s server under its own name."""
    client_key: bool = False
    """Whether a client's own credential is forwarded in place of the model's key."""
    on_pause: Literal["refuse", "hold"] = "refuse"
    summary_model: Name | None = None
    fallback_model: Name | None = None
    """Answers while `model` or `summary_model` is unreachable or out of quota."""
    instructions: str = Field("", max_length=1_000_000, validate_default=True)
    """Of an external agent, only a description for the pages."""
    context: Limits = Limits()
    summary_wait: Duration = 120

    memory: bool = True
    memory_tokens: int = Field(1000, ge=0, le=20_000)
    """For the pinned memories, and again for those recalled before one step."""
    memory_idle: Duration = Field(60, le=86_400)
    memory_review: tuple[Review, ...] = ("tool_output", "shared")

    every: Duration | None = Field(None, ge=1)
    cron: str | None = Field(None, max_length=200)
    timezone: str = "UTC"
    on: tuple[EventTrigger, ...] = Field((), max_length=50)
    webhooks: tuple[Webhook, ...] = Field((), max_length=20)
    debounce: Duration = Field(2, le=3600)
    observe: str | None = None
    ignore_changes: tuple[str, ...] = ()
    max_quiet: Duration = 3600

    tools: tuple[ToolDefinition, ...] = Field((), max_length=120)
    mcp: tuple[McpServer, ...] = Field((), max_length=20)
    builtin_tools: tuple[str, ...] | None = None
    """None offers them all."""
    folders: tuple[str, ...] = ()
    """Where Python tools are imported from. MCP commands start in the first."""

    rules: tuple[Rule, ...] = Field((), max_length=200)
    verdict: bool = False
    approval_timeout: Duration = Field(1800, ge=1)
    stale_after: Duration = 30
    budget: Budget = Budget()
    max_steps: int = Field(20, ge=1, le=1000)
    max_repeats: int = Field(4, ge=1)
    max_failed_runs: int = Field(10, ge=1)
    monitors: tuple[Monitor, ...] = Field((), max_length=MAX_MONITORS)
    monitor_idle: Duration = Field(300, le=86_400)
    """How long a conversation must be quiet before the monitors read it."""
    digest: Literal["daily", "weekly"] | None = None
    notify: tuple[Subscription, ...] | None = Field(None, max_length=20)
    """None uses the console's default channels."""
    escalate_to: Name | None = None
    """The channel that hears of an approval which nobody has answered in `escalate_after`."""
    escalate_after: Duration = Field(600, ge=1)
    notify_env: Variable | None = None
    retention: Retention | None = None
    """How long a conversation may be idle before it is erased. None keeps it."""

    @model_validator(mode="before")
    @classmethod
    def _external_has_no_memory(cls, data: Any) -> Any:
        return {"memory": False} | data if isinstance(data, dict) and data.get("external") else data

    @field_validator("instructions")
    @classmethod
    def _are_given(cls, instructions: str, checked: ValidationInfo) -> str:
        if not instructions and not checked.data.get("external"):
            raise ValueError("Field required, unless the agent has `external = true`")
        return instructions

    @field_validator("cron")
    @classmethod
    def _fires(cls, expression: str | None) -> str | None:
        try:
            next(CronSim(expression or "* * * * *", datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"Not a cron expression that ever fires. {error}") from None
        return expression

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError('Expected a time zone such as "Europe/Berlin"') from None
        return name

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.every and self.cron:
            raise ValueError("Give `every` or `cron`, not both")
        for kind, named in (
            ("tools", self.tools),
            ("MCP servers", self.mcp),
            ("webhooks", self.webhooks),
            ("monitors", self.monitors),
        ):
            for name, count in Counter(each.name for each in named).items():
                if count > 1:
                    raise ValueError(f"Two {kind} are named {name}")
        for name, count in Counter(each.channel for each in self.notify or ()).items():
            if count > 1:
                raise ValueError(f"`notify` has the channel {name} twice")
        if self.escalate_to and self.escalate_after >= self.approval_timeout:
            raise ValueError(
                f"`escalate_after` must be under {spoken(self.approval_timeout)}, when an "
                "unanswered approval is denied"
            )
        return self

    @classmethod
    def attributes(cls) -> dict[str, str]:
        """Map each key of the table to its attribute."""
        return {field.alias or name: name for name, field in cls.model_fields.items()}

    @property
    def can(self) -> Capabilities:
        return _EXTERNAL if self.external else _OWN

    @property
    def models(self) -> list[str]:
        named = (self.model, *self.other_models, self.summary_model, self.fallback_model)
        named += tuple(monitor.model for monitor in self.monitors)
        return list(dict.fromkeys(filter(None, named)))

    @property
    def channels(self) -> list[str]:
        named = (*(each.channel for each in self.notify or ()), self.escalate_to)
        return list(dict.fromkeys(filter(None, named)))

    def webhook(self, name: str) -> Webhook | None:
        return next((each for each in self.webhooks if each.name == name), None)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)
