"""An agent's tools as people are shown them, on the pages and through the API."""

from dataclasses import dataclass

from agents_app.models import Agent
from agents_app.tools.toolbox import declared_tools
from sessions_app.access.policy import Principal
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.masking.mask import mask_text

BUILT_IN = "built in"


@dataclass(frozen=True)
class ListedTool:
    """Without its address, which may hold a credential."""

    name: str
    description: str
    effect: str
    source: str


def tools_of(principal: Principal, agent: Agent) -> list[ListedTool]:
    """List an agent's tools. An MCP server's tools are those that it offered to the latest run."""
    definition = agent.definition
    sources = {tool.name: "HTTP" if tool.url else "Python" for tool in definition.tools}
    listed = [
        ListedTool(name, mask_text(tool.spec.description), tool.effect, sources.get(name, BUILT_IN))
        for name, tool in declared_tools(definition).items()
    ]
    slots = now_in_force(agent.main_session) if principal.may_read("INSTRUCTIONS") else {}
    offered = instructions_in(slots).tools
    for server in definition.mcp:
        known = {spec.name: spec.description for spec in offered if server.offers(spec.name)}
        chosen = (
            [f"{server.prefix}*"] if server.tools is None else map(server.name_for, server.tools)
        )
        for name, words in (known or dict.fromkeys(chosen, "Listed by the next run.")).items():
            listed.append(ListedTool(name, words, server.effect_of(name) or "not set", "MCP"))
    return sorted(listed, key=lambda tool: tool.source == BUILT_IN)
