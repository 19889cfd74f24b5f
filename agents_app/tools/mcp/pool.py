"""This process's connections, one for each agent and server, kept from one run to the next."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agents_app.definition.tools import McpServer
from agents_app.tools.mcp.listing import ListedMcpTool
from agents_app.tools.mcp.wire import Failure, Stale, Unsent
from agents_app.tools.tool import Outcome
from sessions_app.values import JsonObject

if TYPE_CHECKING:
    from agents_app.tools.mcp.connection import McpConnection

_POLICY = {"effect", "effects", "tools", "keep_keys"}
"""The keys that can change without restarting a server."""

_connections: dict[tuple[str, str], "McpConnection"] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Endpoint:
    """One agent's way to one server."""

    agent: str
    server: McpServer
    folder: str | None

    def list_tools(self) -> dict[str, ListedMcpTool]:
        """Ask the server for its tools. Raises `Failure` if the server is down."""
        return self._checked(always=True)[1]

    def call(self, name: str, arguments: JsonObject) -> Outcome:
        try:
            try:
                return self._call(name, arguments)
            except Stale:
                return self._call(name, arguments)
        except Unsent as failure:
            text = f"The MCP server {self.server.name} did not get the call. {failure}"
            return Outcome(text.strip(), is_error=True)
        except Failure as failure:
            text = f"The MCP server {self.server.name} failed. {failure}"
            return Outcome(text.strip(), is_error=True, interrupted=True)

    def _call(self, name: str, arguments: JsonObject) -> Outcome:
        try:
            connection, tools = self._checked(always=False)
        except Failure as failure:
            raise Unsent(str(failure)) from None
        if name not in tools:
            raise Unsent("It no longer offers this tool.")
        return connection.call(tools[name].own_name, arguments)

    def _checked(self, always: bool) -> tuple["McpConnection", dict[str, ListedMcpTool]]:
        """Return a working connection and its tools.

        Listing the tools doubles as a health check. An old connection gets one replacement.
        """
        connection = self._connection()
        if connection.tools is not None:
            if not always and not connection.is_suspect:
                return connection, connection.tools
            try:
                return connection, _listed_or_cut(connection)
            except Failure:
                connection = self._connection()
        return connection, _listed_or_cut(connection)

    def _connection(self) -> "McpConnection":
        from agents_app.tools.mcp.connection import McpConnection

        key = (self.agent, self.server.name)
        with _lock:
            old = _connections.get(key)
            if old and not old.wire.is_cut and self._fits(old):
                return old
            if old:
                old.retire()
            _connections[key] = McpConnection(self.server, self.folder, after=old, agent=self.agent)
            return _connections[key]

    def _fits(self, connection: "McpConnection") -> bool:
        was, now = (each.model_dump(exclude=_POLICY) for each in (connection.server, self.server))
        return was == now and connection.folder == self.folder


def close_connections(agent: str, keep: Collection[str] = ()) -> list["McpConnection"]:
    """Close the agent's connections, apart from those named. Calls under way finish first."""
    with _lock:
        keys = [key for key in _connections if key[0] == agent and key[1] not in keep]
        closing = [_connections.pop(key) for key in keys]
    for connection in closing:
        connection.retire()
    return closing


def _listed_or_cut(connection: "McpConnection") -> dict[str, ListedMcpTool]:
    try:
        return connection.list_tools()
    except Failure as failure:
        connection.wire.cut(str(failure))
        raise
