"""The charts of the analytics page: what each plots, and which events lie behind it."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any
from urllib.parse import urlencode

from agents_app.analytics.axes import COUNT, DOLLARS, DURATION, PERCENT
from agents_app.analytics.figures import Figures
from agents_app.analytics.svg import Chart, Series

PURPOSES = {
    "step": "Steps",
    "summary": "Summaries",
    "memory": "Memory",
    "monitor": "Monitors",
    "rehearsal": "Rehearsals",
}
_TONES = {"step": "assistant", "summary": "summary", "memory": "memory", "monitor": "guard"}
CALLS = "type=MODEL_CALL"
NO_CALLS = "No model was called."


def charts_for(totals: Figures, per: str, summarize_at: int | None) -> Iterator[Chart]:
    """Yield the charts that the reader may see. `per` names an interval."""
    if totals.models:
        yield _tokens(totals, per)
        yield _cost(totals, per)
        yield _context(summarize_at)
    if totals.runs:
        yield _runs(per)
    if totals.verdicts:
        yield _verdicts(per)
    if totals.models:
        yield _cache_hits()
        yield _durations(
            "Model latency", "Of answered calls", ("models", "latency"), CALLS, NO_CALLS
        )
    if totals.tools:
        yield _tool_errors(per)
        path = ("tools", "total", "latency")
        yield _durations(
            "Tool latency", "Of calls that ran", path, "type=TOOL_RESULT", "No tool was timed."
        )
    if totals.rule_hits:
        yield _rule_hits(per)
    if totals.feedback_delivery:
        yield _durations(
            "Feedback to delivery",
            "Until sent to the model",
            ("feedback_delivery",),
            "type=FEEDBACK",
            "No feedback was delivered.",
        )


def _at(*path: str) -> Callable[[Figures], Any]:
    """Reads a figure by its path in the API's answer. What is not there is None."""

    def step(part: Any, key: str) -> Any:
        return part.get(key) if isinstance(part, dict) else part and getattr(part, key)

    return lambda figures: reduce(step, path, figures)


def _fact(name: str, value: str) -> str:
    return urlencode({"fact": f"{name}:{value}"})


def _by_purpose(totals: Figures, figure: str) -> list[Series]:
    used = _at("models", "by_purpose")(totals)
    return [
        Series(
            PURPOSES.get(purpose, purpose),
            _TONES.get(purpose, "tool"),
            _at("models", "by_purpose", purpose, figure),
            _fact("purpose", purpose),
        )
        for purpose in dict.fromkeys([*PURPOSES, *used])
        if purpose in used
    ]


def _tokens(totals: Figures, per: str) -> Chart:
    series = _by_purpose(totals, "tokens")
    return Chart("Tokens", f"Input and output, per {per}", COUNT, series, CALLS, NO_CALLS)


def _cost(totals: Figures, per: str) -> Chart:
    unpriced = _at("models", "total", "unpriced_calls")
    unknown = Series("Calls of unknown cost", "system", unpriced, CALLS, sign="?")
    empty = "Nothing was charged."
    if unpriced(totals):
        empty = "The cost is unknown. Give the model its prices, and later calls will have one."
    series = [*_by_purpose(totals, "cost"), unknown]
    return Chart("Cost", f"US dollars per {per}", DOLLARS, series, CALLS, empty)


def _context(summarize_at: int | None) -> Chart:
    steps = _fact("purpose", "step")
    series = [
        Series("Mean", "assistant", _at("models", "mean_context_tokens"), steps),
        Series("Largest", "observation", _at("models", "largest_context_tokens"), steps),
        Series("Summaries", "summary", _at("summaries"), "type=SUMMARY", sign="◆"),
        Series("Feedback", "feedback", _at("feedback"), "type=FEEDBACK", sign="▼"),
    ]
    return Chart(
        "Context size",
        "Tokens in a step’s request",
        COUNT,
        series,
        steps,
        "No step was taken.",
        as_lines=True,
        threshold=(f"summary at {summarize_at:,}", summarize_at) if summarize_at else None,
        wide=True,
    )


def _counts(part: str, fact: str, **tones: str) -> list[Series]:
    return [
        Series(label.capitalize(), tone, _at(part, label), _fact(fact, label))
        for label, tone in tones.items()
    ]


def _runs(per: str) -> Chart:
    series = _counts("runs", "status", done="good", failed="error", cancelled="system")
    return Chart(
        "Run outcomes", f"Runs per {per}", COUNT, series, "type=RUN_ENDED", "No run ended."
    )


def _verdicts(per: str) -> Chart:
    series = _counts("verdicts", "verdict", hold="system", act="tool", escalate="guard")
    flagged = Series(
        "Flagged", "error", _at("verdicts", "flagged"), _fact("verdict", "flagged"), "⚑"
    )
    empty = "No run gave a verdict. An agent's settings can ask for one."
    return Chart("Verdicts", f"Runs per {per}", COUNT, [*series, flagged], "type=RUN_ENDED", empty)


def _cache_hits() -> Chart:
    series = [Series("Cached", "tool", _at("models", "total", "cache_percent"), CALLS)]
    empty = "No server reported its usage."
    return Chart(
        "Cache hits", "Share of input tokens", PERCENT, series, CALLS, empty, as_lines=True
    )


def _durations(title: str, caption: str, path: tuple[str, ...], events: str, empty: str) -> Chart:
    series = [
        Series("Median", "assistant", _at(*path, "p50_ms"), events),
        Series("95th percentile", "observation", _at(*path, "p95_ms"), events),
    ]
    return Chart(title, caption, DURATION, series, events, empty, as_lines=True)


def _tool_errors(per: str) -> Chart:
    failed = _fact("result", "failed")
    series = [
        Series("Failed", "error", _at("tools", "total", "errors"), failed),
        Series("Not run", "system", _at("tools", "refused_calls"), _fact("result", "refused")),
        Series(
            "Failed observations",
            "guard",
            _at("tools", "failed_observations"),
            _fact("observation", "failed"),
            sign="✕",
        ),
    ]
    events = _fact("result", "error")
    return Chart(
        "Tool errors",
        f"Calls per {per}",
        COUNT,
        series,
        events,
        "No tool call of a live session failed.",
    )


def _rule_hits(per: str) -> Chart:
    series = _counts("rule_hits", "rule", asked="guard", denied="error")
    events = _fact("rule", "hit")
    return Chart("Rule hits", f"Calls per {per}", COUNT, series, events, "No rule stopped a call.")
