"""The kinds of item in a response, and which of them a client is meant to act on."""

import json
from collections import Counter

from sessions_app.values import JsonObject

_INERT = {"message", "reasoning", "compaction", "additional_tools", "configuration_update"}
_INERT |= {"reasoning_deadline", "current_time_reminder", "mcp_list_tools", "program"}
_PROVIDERS_TOOLS = {"web_search_call", "file_search_call", "code_interpreter_call", "mcp_call"}
_PROVIDERS_TOOLS |= {"image_generation_call", "clock_call"}
KNOWN_CALLS = {"function_call", "custom_tool_call", "local_shell_call", "shell_call"}
KNOWN_CALLS |= {"apply_patch_call", "computer_call", "tool_search_call", "mcp_approval_request"}
_LABELS = {"type", "id", "call_id", "status", "name", "namespace"}
_LABELS |= {"execution", "caller", "created_by"}


def kind_of(item: JsonObject) -> str:
    return str(item.get("type") or "message")


def is_call(item: JsonObject) -> bool:
    """Tell whether a client might act on the item. One of an unknown kind, it might."""
    kind = kind_of(item)
    if kind in _INERT or kind in _PROVIDERS_TOOLS or kind.endswith("_output"):
        return False
    if kind == "shell_call":
        return not str((item.get("environment") or {}).get("type")).startswith("container")
    return kind == "function_call" or item.get("execution") != "server"


def name_of(call: JsonObject) -> str:
    return str(call.get("name") or "") if "name" in call else kind_of(call).removesuffix("_call")


def arguments_of(call: JsonObject) -> object:
    """Return JSON text or an object. A custom tool's text is its `input`."""
    if "arguments" in call or kind_of(call) == "function_call":
        return call.get("arguments")
    return {key: value for key, value in call.items() if key not in _LABELS}


def with_arguments(call: JsonObject, arguments: str) -> JsonObject:
    if isinstance(call.get("arguments"), str) or kind_of(call) == "function_call":
        return call | {"arguments": arguments}
    given = json.loads(arguments or "{}")
    if "arguments" in call:
        return call | {"arguments": given}
    return given | {key: value for key, value in call.items() if key in _LABELS}


def reconciled(done: list[JsonObject], listed: list[JsonObject]) -> list[JsonObject] | None:
    """Return the items that a stream's last event lists, or None if it leaves some out.

    Some servers list them under new ids, or without their encrypted reasoning. So where the two
    agree in number, an item that is not a call stays as it was streamed.
    """
    if not listed or _count_distinct(listed) < _count_distinct(done):
        return None
    in_stream, in_list = Counter(map(kind_of, done)), Counter(map(kind_of, listed))
    streamed = {kind: iter([i for i in done if kind_of(i) == kind]) for kind in in_stream}
    return [
        item
        if is_call(item) or in_stream[kind_of(item)] != in_list[kind_of(item)]
        else next(streamed[kind_of(item)])
        for item in listed
    ]


def filled_in(item: JsonObject, others: list[JsonObject]) -> JsonObject:
    """Give a call that has no arguments those that it has among the other items."""
    if kind_of(item) != "function_call" or not item.get("call_id") or not _is_stub(item):
        return item
    same = (other for other in others if other.get("call_id") == item["call_id"])
    full = (other for other in same if other.get("name") == item.get("name"))
    return next((other for other in full if not _is_stub(other)), item)


def _is_stub(call: JsonObject) -> bool:
    return call.get("arguments") in (None, "", "{}", {})


def _count_distinct(output: list[JsonObject]) -> int:
    return len({item.get("call_id") or place for place, item in enumerate(output)})


def parts_of(item: JsonObject, key: str = "content") -> list[str]:
    """Return the texts of a message, or of a reasoning item's `content` or `summary`."""
    content = item.get(key) or []
    if isinstance(content, str):
        return [content]
    return [str(part.get("text") or part.get("refusal") or "") for part in content]
