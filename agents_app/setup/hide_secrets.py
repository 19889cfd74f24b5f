"""Takes the secrets out of an agent file's tables, so that they can be shown and exported."""

import re
from collections.abc import Callable
from typing import Any

from sessions_app.masking.by_name import secret_in
from sessions_app.masking.mask import mask_text
from sessions_app.values import JsonObject

HIDDEN = "[masked:stored]"
_PLAIN_HEADER = re.compile(r"accept|content-type|user-agent|[\w-]+-(?:version|beta)", re.IGNORECASE)
_NAMED_LISTS = (("tools",), ("mcp",), ("webhooks",))

Place = tuple[str, ...]
"""The path to a value, as in `("agents", "fleet", "tools", "get_status", "url")`."""


def concealed(tables: JsonObject) -> JsonObject:
    """Return a copy of the tables with a mask in place of each secret."""
    shown: JsonObject = rewritten(tables, _hide_secret)
    return shown


def rewritten(value: Any, rewrite: Callable[[Place, str], str], place: Place = ()) -> Any:
    """A copy in which each string has been through `rewrite`."""
    if isinstance(value, dict):
        return {key: rewritten(item, rewrite, (*place, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [
            rewritten(item, rewrite, (*place, _label(item, index, place)))
            for index, item in enumerate(value)
        ]
    return rewrite(place, value) if isinstance(value, str) else value


def strings_in(tables: JsonObject) -> dict[Place, str]:
    found: dict[Place, str] = {}
    rewritten(tables, found.setdefault)
    return found


def split_at_server(place: Place) -> tuple[Place, Place]:
    """The table of the model, tool, MCP server or webhook that a place is in, and the rest."""
    depth = 4 if place[0] == "agents" and place[2:3] in _NAMED_LISTS else 2
    return place[:depth], place[depth:]


def _label(item: Any, index: int, place: Place) -> str:
    is_named = place[2:] in _NAMED_LISTS and isinstance(item, dict)
    return str(item.get("name", index) if is_named else index)


def _hide_secret(place: Place, text: str) -> str:
    match split_at_server(place)[1]:
        case ("headers", name) if _PLAIN_HEADER.fullmatch(name):
            return mask_text(text)
        case ("api_key" | "secret",) | ("headers" | "env", _):
            return HIDDEN
        case (*_, name) if secret_in(name, text):
            return HIDDEN
    return mask_text(text)
