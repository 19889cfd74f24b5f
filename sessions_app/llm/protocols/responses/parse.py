"""Parses the items of a Responses request into payloads."""

from typing import Any

from sessions_app.errors import Invalid
from sessions_app.llm.protocols.chat_completions import parse as chat
from sessions_app.llm.protocols.responses import items
from sessions_app.llm.protocols.responses.reader import ResponsesReader
from sessions_app.log.registry import Payload
from sessions_app.values import JsonObject


def payloads_of(item: Any) -> list[Payload]:
    """Return what one item says, or a list of items that the model wrote as one reply."""
    if isinstance(item, list):
        return chat.read_reply(ResponsesReader(), {"output": item})
    if not isinstance(item, dict):
        raise Invalid("An item is an object with a `type` or a `role`")
    if is_result(item):
        call_id = item.get("call_id") or item.get("approval_request_id") or item.get("id")
        output = _content(item.get("output", item))
        return chat.payloads_of({"role": "tool", "tool_call_id": call_id, "content": output})
    if is_from_model(item):
        return payloads_of([item])
    return chat.payloads_of({"role": role_of(item), "content": _content(item.get("content"))})


def is_result(item: JsonObject) -> bool:
    is_output = items.kind_of(item).endswith(("_output", "_response"))
    return is_output and item.get("execution") != "server"


def is_from_model(item: JsonObject) -> bool:
    return role_of(item) == "assistant"


def role_of(item: JsonObject) -> Any:
    if item.get("type") == "agent_message":  # Codex gives a sub-agent its task so.
        return "user"
    if "role" in item or items.kind_of(item) == "message":
        return item.get("role")
    return "tool" if is_result(item) else "assistant"


def _content(content: Any) -> Any:
    """Return it as the content of a Chat Completions message."""
    if not isinstance(content, list):
        return content
    return [{"type": "file"} if _is_file(part) else part for part in content]


def _is_file(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "input_file"
