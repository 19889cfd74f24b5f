"""Checks the tool names in an agent file against the tools that its servers have, or could have."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.tools import McpServer


def could_name(server: McpServer, pattern: str) -> bool:
    """Whether the pattern may match one of the server's tools, as far as the file alone tells."""
    if server.tools is not None:
        return any(fnmatchcase(server.name_for(own), pattern) for own in server.tools)
    start, *wildcard = re.split(r"([*?[])", pattern, maxsplit=1)
    literals = re.sub(r"\[!?[\w-]+]|[*?]", "", pattern)
    is_legal = re.fullmatch(r"[A-Za-z0-9_-]{0,64}", literals) is not None
    shares_start = start.startswith(server.prefix) or (wildcard and server.prefix.startswith(start))
    return is_legal and bool(shares_start)


def advice_on(name: str, servers: Collection[McpServer]) -> str:
    """Suggest what was meant by a name that matches no tool."""
    for server in servers:
        for separator in ("__", ".", "_", "/", ":"):
            own = name.removeprefix(server.name + separator)
            if own != name and not re.search(r"[*?[]", own):
                return _advice(server, own)
    return next((_advice(server, name) for server in servers), "")


def _advice(server: McpServer, own: str) -> str:
    if server.tools is not None:
        return f". {server.name} has {', '.join(map(server.name_for, server.tools)) or 'none'}"
    if re.search(r"[*?[]", own):
        return f". The tools of {server.name} are named {server.prefix}TOOL, with __ for a dot"
    return f". A tool {own} of the MCP server {server.name} would be {server.name_for(own)}"


def loose_guards(
    definition: AgentDefinition, server: McpServer, known: Collection[str], down: list[McpServer]
) -> Iterator[str]:
    """Settings that should hold back some tool of this server, but that name none of `known`."""
    for index, rule in enumerate(definition.rules):
        is_lost = rule.then != "allow" and not any(map(rule.covers, known))
        may_be_elsewhere = any(could_name(other, rule.tool) for other in down)
        if is_lost and could_name(server, rule.tool) and not may_be_elsewhere:
            yield f"rules[{index}].tool: {_no_such(rule.tool, known)}"
    for own, effect in server.effects.items():
        is_stricter = _is_stricter(effect, server.effect or "destructive")
        if is_stricter and server.name_for(own) not in known:
            yield f"effects: {_no_such(server.name_for(own), known)}"


def loose_names(
    definition: AgentDefinition, server: McpServer, known: Collection[str]
) -> Iterator[str]:
    """Every exact name that is this server's by its prefix, but that it does not have."""
    named = [("tools", server.name_for(own)) for own in server.tools or ()]
    named += [("effects", server.name_for(own)) for own in server.effects]
    for index, rule in enumerate(definition.rules):
        named += [(f"rules[{index}].tool", rule.tool)]
        named += [(f"rules[{index}].requires", rule.requires or "")]
    for key, name in named:
        if name.startswith(server.prefix) and not any(fnmatchcase(each, name) for each in known):
            yield f"{key}: {_no_such(name, known)}"


def _is_stricter(effect: str, other: str) -> bool:
    order = ("read", "write", "destructive")
    return order.index(effect) > order.index(other)


def _no_such(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1, cutoff=0.8)
    return f"There is no tool {name}." + (f" Did you mean {close[0]}?" if close else "")
