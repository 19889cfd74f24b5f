"""Reads a server's list of tools, so that one faulty entry does not spoil the others."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from agents_app.definition.arguments import problem_in_schema
from agents_app.definition.tools import McpServer
from agents_app.tools.mcp.wire import Failure
from sessions_app.errors import Invalid
from sessions_app.messages import ToolSpec
from sessions_app.sandbox import TooCostly, limited
from sessions_app.values import JsonObject, dumps, storable

if TYPE_CHECKING:
    from mcp import Client

MAX_LISTED = 2_000
MAX_PAGES = 200
MAX_DESCRIPTION_CHARS = 4_000
REMEMBERED_SCHEMAS = 10_000
_PROBLEM = "harness-console/problem"
_problems: dict[bytes, str | None] = {}
"""By digest, since a schema may be megabytes long."""


@dataclass(frozen=True)
class ListedMcpTool:
    own_name: str
    spec: ToolSpec
    problem: str | None = None
    """Why it cannot be offered."""


async def read_listing(client: "Client", server: McpServer) -> dict[str, ListedMcpTool]:
    """Fetch every page of the server's tools, keyed by the names that the model sees."""
    found: dict[str, ListedMcpTool] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            name = server.name_for(tool.name)
            spec = ToolSpec(
                name=name, description=tool.description or "", parameters=tool.input_schema
            )
            found.setdefault(name, ListedMcpTool(tool.name, spec, (tool.meta or {}).get(_PROBLEM)))
        if len(found) > MAX_LISTED:
            break
        if not (cursor := page.next_cursor):
            return found
    raise Failure(f"It lists more than {MAX_LISTED:,} tools or {MAX_PAGES} pages of them.")


async def mend_listing(message: Any, call_next: Any) -> JsonObject:
    """Repair a page of tools, as client middleware. The SDK would refuse it for one mistake."""
    result: JsonObject = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    entries = (entry for entry in result["tools"][: MAX_LISTED + 1] if isinstance(entry, dict))
    named = (entry for entry in entries if isinstance(entry.get("name"), str))
    return result | {"tools": [await _mended(entry) for entry in named]}


async def _mended(entry: JsonObject) -> JsonObject:
    """Reduce an entry to its name, description and a valid schema.

    The server's hints are dropped.
    """
    description = str(entry.get("description") or "")[:MAX_DESCRIPTION_CHARS]
    tool = {"name": entry["name"], "description": description}
    empty = {"type": "object", "properties": {}}
    try:
        schema = storable(entry.get("inputSchema") or {}, depth=8)
        problem = await _problem_in(dumps(schema))
    except Invalid:
        problem = "it is nested too deeply"
    if problem:
        return tool | {"inputSchema": empty, "_meta": {_PROBLEM: problem}}
    return tool | {"inputSchema": empty | schema}


async def _problem_in(text: str) -> str | None:
    """Check a schema off the connection's loop, so that a listing which times out stops here."""
    key = sha256(text.encode()).digest()
    with suppress(KeyError):
        return _problems[key]
    try:
        problem = await asyncio.to_thread(limited, problem_in_schema, text)
    except TooCostly as cause:
        problem = f"it cannot be checked: {cause}"
    if len(_problems) >= REMEMBERED_SCHEMAS:
        _problems.clear()
    _problems[key] = problem
    return problem
