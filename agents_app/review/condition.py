"""Evaluates a monitor's CEL condition over some events of a session."""

from collections.abc import Sequence
from typing import Any

from agents_app.expressions import Unevaluable, evaluate
from sessions_app.log.event import Event
from sessions_app.log.payloads import AssistantMsg, RunEnded, ToolCall, ToolResult, UserMsg
from sessions_app.log.tool_errors import tool_failed
from sessions_app.review.signals import SIGNALS
from sessions_app.review.stats import Stats
from sessions_app.values import JsonObject

MAX_TEXT_CHARS = 4_000


def events_meeting(condition: str, events: Sequence[Event]) -> list[int]:
    """Return the events to cite, or none if the condition does not hold.

    A condition that gives a list of calls or messages cites those. One that is true cites the end.
    """
    variables = _variables(events)
    spoken = sorted(each["seq"] for each in (*variables["calls"], *variables["messages"]))
    match value := evaluate(condition, variables):
        case bool():
            return (spoken or [events[-1].seq])[-1:] if value else []
        case list() if all(isinstance(each, dict) and each.get("seq") in spoken for each in value):
            return sorted({int(each["seq"]) for each in value})
    raise Unevaluable("its value is neither true, false nor a list of calls or messages")


def _variables(events: Sequence[Event]) -> dict[str, Any]:
    calls: list[JsonObject] = []
    messages: list[JsonObject] = []
    awaited: dict[str, JsonObject] = {}
    status = ""
    for event in events:
        match body := event.body:
            case UserMsg() | AssistantMsg():
                role = "user" if isinstance(body, UserMsg) else "assistant"
                messages.append(
                    {"seq": event.seq, "role": role, "text": body.text[:MAX_TEXT_CHARS]}
                )
            case ToolCall():
                call = {"seq": event.seq, "tool": body.name, "args": body.arguments}
                calls.append(call | {"result": "", "failed": False, "ran": False})
                awaited[body.call_id] = calls[-1]
            case ToolResult() if body.call_id in awaited:
                result, ran = body.text[:MAX_TEXT_CHARS], body.outcome != "refused"
                awaited.pop(body.call_id).update(result=result, failed=tool_failed(event), ran=ran)
            case RunEnded():
                status = body.status
    stats = Stats()
    stats.read(events)
    replies = [each["text"] for each in messages if each["role"] == "assistant" and each["text"]]
    return {
        "calls": calls,
        "messages": messages,
        "text": replies[-1] if replies else "",
        "signals": dict.fromkeys(SIGNALS, 0) | stats.signals,
        "status": status,
        "tokens": stats.tokens,
        "cost": float(stats.cost),
    }
