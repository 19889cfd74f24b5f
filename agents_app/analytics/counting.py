"""What each event adds to a tally. Pure.

A label is a name that outlives a redaction, a fixed word or a digest, so no tally needs erasing.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256

from agents_app.analytics.tally import PEAK, Tally
from agents_app.events import ApprovalRequested
from agents_app.gateway.request_log import REBUILDER
from agents_app.oversight.budgets import tokens_of
from sessions_app.context.size import reported_input
from sessions_app.log.event import Event
from sessions_app.log.payloads import (
    Feedback,
    ModelCall,
    Observation,
    RunEnded,
    Summary,
    ToolCall,
    ToolResult,
)
from sessions_app.log.tool_errors import tool_failed
from sessions_app.values import JsonObject

COUNTED_TYPES = (
    *("MODEL_CALL", "RUN_ENDED", "SUMMARY", "FEEDBACK"),
    *("OBSERVATION", "TOOL_CALL", "TOOL_RESULT", "APPROVAL_REQUESTED"),
)
OTHER_TOOL = "(other)"
MAX_PENDING = 1_000
_TOOL_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)


@dataclass
class Pending:
    """What one session has begun, and a later event will complete."""

    calls: dict[str, str] = field(default_factory=dict)
    """The tool of each call that has no result yet, by the call's id."""
    feedback: list[tuple[int, int]] = field(default_factory=list)
    """The `seq` and timestamp of what no step has read yet."""
    forwarded: str = ""
    """The event id of the latest model call that the gateway made."""
    counted: dict[str, int] = field(default_factory=dict)
    """When each of the gateway's `calls` was counted, since a client need never send a result."""


def rule_digest(rule: JsonObject) -> str:
    """Hash a rule, in the form in which it is logged, so that no tally contains its words."""
    return sha256(json.dumps(rule, sort_keys=True).encode()).hexdigest()[:12]


def count_event(
    event: Event, tally: Tally, pending: Pending, tally_at: Callable[[int], Tally] | None = None
) -> None:
    """Add an event to its tally. `tally_at` gives an earlier timestamp's, to take a count back."""
    match body := event.body:
        case ModelCall():
            _count_model_call(body, tally)
            if body.inputs.get("rebuilder") == REBUILDER:
                pending.forwarded = event.event_id
            if body.is_answered_step:
                _count_step(event, body, tally, pending)
        case RunEnded():
            tally.add("runs", body.status)
            if body.verdict:
                tally.add("verdicts", body.verdict.verdict)
            if body.flag:
                tally.add("verdicts", "flagged")
        case Summary() if body.method != "correction":
            tally.add("marks", "summaries")
        # An order for a whole agent is copied to its other sessions, and counts only once.
        case Feedback() if not (body.agent_wide and event.caused_by):
            tally.add("marks", "feedback")
            pending.feedback = [*pending.feedback, (event.seq, event.timestamp)][-MAX_PENDING:]
        case Observation(is_error=True):
            tally.add("marks", "failed_observations")
        case ToolCall():
            _count_call(event, body, tally, pending)
        case ToolResult():
            tool = pending.calls.pop(body.call_id, OTHER_TOOL)
            counted_at = pending.counted.pop(body.call_id, None)
            if counted_at is None and body.outcome != "refused":
                tally.add("tool_calls", tool)
            elif counted_at is not None and body.outcome == "refused":
                (tally_at(counted_at) if tally_at else tally).add("tool_calls", tool, -1)
            _count_result(event, body, tool, tally)
            _count_rules("denied", body.rules, tally)
        case ApprovalRequested():
            _count_rules("asked", body.rules, tally)


def _count_model_call(call: ModelCall, tally: Tally) -> None:
    tally.add("calls", call.purpose)
    if call.error:
        tally.add("failed_calls", call.purpose)
    else:
        tally.add_duration("model_ms", call.latency_ms)

    if call.usage:
        for metric, tokens in call.usage:
            tally.add(metric, call.purpose, tokens)
    else:
        tally.add("estimated", call.purpose, tokens_of(call))

    if call.cost is not None:
        tally.add("cost", call.purpose, call.cost)
    elif tokens_of(call):
        tally.add("unpriced", call.purpose)


def _count_step(event: Event, step: ModelCall, tally: Tally, pending: Pending) -> None:
    size = reported_input(step) or step.estimate
    tally.add("context", "steps")
    tally.add("context", "tokens", size)
    tally.add(PEAK, "context", size)

    # A call is logged once it is answered, but its request left when it began.
    sent_ms = event.timestamp / 1e6 - step.latency_ms
    for seq, given in pending.feedback:
        if seq <= step.built_at:
            tally.add_duration("delivery_ms", sent_ms - given / 1e6)
    pending.feedback = [(seq, given) for seq, given in pending.feedback if seq > step.built_at]


def _count_call(event: Event, call: ToolCall, tally: Tally, pending: Pending) -> None:
    tool = call.name if _TOOL_NAME.fullmatch(call.name) else OTHER_TOOL
    pending.calls[call.call_id] = tool
    pending.counted.pop(call.call_id, None)
    if event.caused_by == pending.forwarded:
        tally.add("tool_calls", tool)
        pending.counted[call.call_id] = event.timestamp
    if len(pending.calls) > MAX_PENDING:
        del pending.calls[oldest := next(iter(pending.calls))]
        pending.counted.pop(oldest, None)


def _count_result(event: Event, result: ToolResult, tool: str, tally: Tally) -> None:
    if result.outcome == "refused":
        tally.add("marks", "refused_calls")  # Not by name, which the model may have made up.
        return
    if tool_failed(event):
        tally.add("tool_errors", tool)
    if result.latency_ms is not None:
        tally.add_duration("tool_ms", result.latency_ms)
        tally.add_duration(f"tool_ms:{tool}", result.latency_ms)


def _count_rules(outcome: str, rules: tuple[JsonObject, ...], tally: Tally) -> None:
    if rules:
        tally.add("stopped", outcome)
    for rule in rules:
        tally.add(outcome, rule_digest(rule))
