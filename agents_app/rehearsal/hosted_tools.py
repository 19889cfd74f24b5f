"""Takes out of a request whatever its provider would run by itself, such as a web search. Pure."""

from typing import Any

from sessions_app.values import JsonObject

RUN_BY_THE_CLIENT = (
    *("function", "custom", "namespace", "local_shell", "apply_patch", "computer"),
    *("bash_", "text_editor_", "memory_"),
)
"""How the `type` of such a tool begins. A type that is not known here is left out."""
_HOSTING_KEYS = ("mcp_servers", "container", "web_search_options", "plugins", "prompt")


def without_hosted_tools(body: JsonObject) -> JsonObject:
    kept = _with_client_tools({k: v for k, v in body.items() if k not in _HOSTING_KEYS})
    if isinstance(items := kept.get("input"), list):
        kept["input"] = [_with_client_tools(item) for item in items]
    if body.get("tools") and not kept["tools"]:
        return {k: v for k, v in kept.items() if k not in ("tools", "tool_choice")}
    return kept


def _with_client_tools(holder: Any) -> Any:
    if not (isinstance(holder, dict) and isinstance(tools := holder.get("tools"), list)):
        return holder
    return holder | {"tools": [_with_client_tools(t) for t in tools if _is_the_clients(t)]}


def _is_the_clients(tool: Any) -> bool:
    kind = tool.get("type") if isinstance(tool, dict) else "unknown"
    return kind is None or str(kind).startswith(RUN_BY_THE_CLIENT)
