"""Adds, changes and removes an agent's MCP servers, and asks one what tools it has."""

from dataclasses import dataclass

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.tools import Effect, McpServer
from agents_app.models import Agent
from agents_app.setup.edit import change_agent, require_same
from agents_app.setup.tables import shown_agent
from agents_app.setup.versions import find_version
from agents_app.tools.mcp.wire import Failure
from sessions_app.errors import Conflict, Forbidden, NotFound
from sessions_app.masking.mask import mask_text
from sessions_app.values import JsonObject


@dataclass(frozen=True)
class OfferedTool:
    """One that a server or an API has, and that an agent can be given."""

    name: str
    description: str
    effect: Effect | None
    is_chosen: bool = False
    problem: str | None = None
    """Why it cannot be given."""


def find_server(definition: AgentDefinition, name: str) -> tuple[McpServer, str]:
    """Return a server that is reached by address, and that address."""
    server = next((each for each in definition.mcp if each.name == name), None)
    if server is None:
        raise NotFound(f"The agent has no MCP server {name[:64]!r}.")
    if server.url is None:
        raise Forbidden(
            f"{name} is a program on the server, so only `harness apply` changes it.",
            code="shell_required",
        )
    return server, server.url


def change_server(
    agent: Agent, name: str | None, changes: JsonObject | None, *, seen: int | None, actor: str
) -> None:
    """Change keys of a server. With no `name` this adds one, and with no `changes` removes one."""
    tables = shown_agent(agent.definition).get("mcp", [])
    place = len(tables)
    if name:
        server, _ = find_server(agent.definition, name)
        place = agent.definition.mcp.index(server)
        if seen is not None:
            then = {each.name: each for each in find_version(agent, seen).definition.mcp}
            require_same(agent, f"the MCP server {name}", then.get(name), server)
    stored = tables[place] if name else {}
    merged = {k: v for k, v in (stored | (changes or {})).items() if v is not None}
    tables[place : place + 1] = [] if changes is None else [merged]
    change_agent(agent, {"mcp": tables}, seen=None, actor=actor)


def tools_at(agent: Agent, name: str) -> list[OfferedTool]:
    """Ask the server now, on a connection of its own."""
    from agents_app.tools.mcp.connection import McpConnection

    server, _ = find_server(agent.definition, name)
    agent.require_secrets()
    connection = McpConnection(server, None, None, agent=agent.name)
    try:
        listed = connection.list_tools()
    except Failure as failure:
        cause = mask_text(str(failure))
        raise Conflict(f"{name} did not list its tools. {cause}", code="server_down") from None
    finally:
        connection.retire()
    return [
        OfferedTool(
            tool.own_name,
            mask_text(tool.spec.description),
            server.effect_of(key),
            server.offers(key),
            tool.problem,
        )
        for key, tool in listed.items()
    ]
