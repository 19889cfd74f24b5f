"""Turns a tally into the figures of the page and the API, as far as the reader may see them."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from agents_app.analytics.tally import PEAK, Tally
from sessions_app.access.policy import Principal
from sessions_app.review.signals import SIGNALS


class Durations(BaseModel):
    count: int
    p50_ms: int | None
    p95_ms: int | None

    @classmethod
    def of(cls, tally: Tally, metric: str) -> Self:
        p50, p95 = (tally.percentile(metric, percent) for percent in (50, 95))
        return cls(count=tally.count(metric), p50_ms=p50, p95_ms=p95)


class Use(BaseModel):
    calls: int
    failed_calls: int
    tokens: int = Field(description="Input, output and estimated tokens together.")
    input_tokens: int
    output_tokens: int
    estimated_tokens: int = Field(description="Of calls whose server reported no usage.")
    cache_read_tokens: int
    cache_write_tokens: int
    cost: float | None = Field(description="In US dollars. Null if no call's cost is known.")
    unpriced_calls: int = Field(description="Calls whose cost is unknown, and so not in `cost`.")

    @classmethod
    def of(cls, tally: Tally, purpose: str | None = None) -> Self:
        costs = [cost for label, cost in tally["cost"].items() if purpose in (None, label)]
        unpriced = tally.count("unpriced", purpose)
        return cls(
            calls=tally.count("calls", purpose),
            failed_calls=tally.count("failed_calls", purpose),
            tokens=sum(tally.count(kind, purpose) for kind in ("input", "output", "estimated")),
            input_tokens=tally.count("input", purpose),
            output_tokens=tally.count("output", purpose),
            estimated_tokens=tally.count("estimated", purpose),
            cache_read_tokens=tally.count("cache_read", purpose),
            cache_write_tokens=tally.count("cache_write", purpose),
            cost=None if unpriced and not costs else round(sum(costs), 10),
            unpriced_calls=unpriced,
        )

    @property
    def cache_percent(self) -> float | None:
        return 100 * self.cache_read_tokens / self.input_tokens if self.input_tokens else None


class Models(BaseModel):
    total: Use
    by_purpose: dict[str, Use]
    latency: Durations
    mean_context_tokens: int | None
    largest_context_tokens: int | None

    @classmethod
    def of(cls, tally: Tally) -> Self:
        steps = tally.count("context", "steps")
        return cls(
            total=Use.of(tally),
            by_purpose={purpose: Use.of(tally, purpose) for purpose in sorted(tally["calls"])},
            latency=Durations.of(tally, "model_ms"),
            mean_context_tokens=round(tally.count("context", "tokens") / steps) if steps else None,
            largest_context_tokens=tally.count(PEAK, "context") if steps else None,
        )


class ToolUse(BaseModel):
    calls: int
    errors: int
    latency: Durations

    @classmethod
    def of(cls, tally: Tally, tool: str | None = None) -> Self:
        return cls(
            calls=tally.count("tool_calls", tool),
            errors=tally.count("tool_errors", tool),
            latency=Durations.of(tally, f"tool_ms:{tool}" if tool else "tool_ms"),
        )


class Tools(BaseModel):
    total: ToolUse
    by_name: dict[str, ToolUse] | None = Field(description="Only in the period's totals.")
    refused_calls: int
    failed_observations: int

    @classmethod
    def of(cls, tally: Tally, *, in_detail: bool) -> Self:
        names = sorted(
            {name for name, n in tally["tool_calls"].items() if n} | {*tally["tool_errors"]}
        )
        return cls(
            total=ToolUse.of(tally),
            by_name={name: ToolUse.of(tally, name) for name in names} if in_detail else None,
            refused_calls=tally.count("marks", "refused_calls"),
            failed_observations=tally.count("marks", "failed_observations"),
        )


class Figures(BaseModel):
    """A part is null for a reader who may not read the events that it is made from."""

    since: datetime
    until: datetime
    models: Models | None = None
    runs: dict[str, int] | None = None
    verdicts: dict[str, int] | None = None
    tools: Tools | None = None
    rule_hits: dict[str, int] | None = None
    summaries: int | None = None
    feedback: int | None = None
    feedback_delivery: Durations | None = None
    signals: dict[str, int] | None = None


def figures_of(
    principal: Principal, tally: Tally, since: datetime, until: datetime, *, in_detail: bool = False
) -> Figures:
    def counts(metric: str, *labels: str) -> dict[str, int]:
        return {label: tally.count(metric, label) for label in labels}

    figures, may_read = Figures(since=since, until=until), principal.may_read
    if may_read("MODEL_CALL"):
        figures.models = Models.of(tally)
    if may_read("RUN_ENDED"):
        figures.runs = counts("runs", "done", "failed", "cancelled")
    if may_read("RUN_ENDED", "TOOL_CALL"):
        figures.verdicts = counts("verdicts", "hold", "act", "escalate", "flagged")
    if may_read("TOOL_CALL", "TOOL_RESULT", "OBSERVATION"):
        figures.tools = Tools.of(tally, in_detail=in_detail)
    if may_read("TOOL_RESULT", "APPROVAL_REQUESTED"):
        figures.rule_hits = counts("stopped", "asked", "denied")
    if may_read("SUMMARY"):
        figures.summaries = tally.count("marks", "summaries")
    if may_read("FEEDBACK"):
        figures.feedback = tally.count("marks", "feedback")
    if may_read("FEEDBACK", "MODEL_CALL"):
        figures.feedback_delivery = Durations.of(tally, "delivery_ms")
    if names := [name for name, signal in SIGNALS.items() if signal.is_for(principal)]:
        figures.signals = {name: n for name, n in counts("signals", *names).items() if n}
    return figures
