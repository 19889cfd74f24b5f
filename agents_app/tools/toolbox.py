"""All of an agent's tools, by name."""

from agents_app.definition.agent import AgentDefinition
from agents_app.tools.builtin import BUILTIN_TOOLS
from agents_app.tools.http import http_tool
from agents_app.tools.memory import MEMORY_TOOLS
from agents_app.tools.python import python_tool
from agents_app.tools.tool import Tool


def declared_tools(definition: AgentDefinition) -> dict[str, Tool]:
    """Return the agent's own and built-in tools: those known without asking any server."""
    own = {
        tool.name: http_tool(tool) if tool.url else python_tool(tool, definition.folders)
        for tool in definition.tools
    }
    wanted = BUILTIN_TOOLS if definition.builtin_tools is None else definition.builtin_tools
    builtin = {
        name: tool
        for name, tool in BUILTIN_TOOLS.items()
        if (definition.verdict if name == "verdict" else name in wanted)
        and (definition.memory or name not in MEMORY_TOOLS)
    }
    # An agent's own tool keeps its name, even if a later release builds in one that shares it.
    return own | {name: tool for name, tool in builtin.items() if name not in own}
