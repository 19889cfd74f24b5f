"""The mistakes in an agent that show only beside its tools, its model and the other agents."""

from collections.abc import Iterator

from agents_app.briefing import instructions_for
from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent
from agents_app.tools.builtin import BUILTIN_TOOLS
from agents_app.tools.tool import Tool, unfit_to_observe
from agents_app.tools.toolbox import declared_tools
from sessions_app.context.counting import size_of_frame
from sessions_app.log.registry import PAYLOAD_TYPES
from sessions_app.models import ModelConnection

Mistake = tuple[str, str]
"""A key of the agent's table, and what is wrong with it."""


def mistakes_in(definition: AgentDefinition) -> Iterator[Mistake]:
    tools = declared_tools(definition)
    models = sorted(ModelConnection.objects.values_list("name", flat=True))
    for key in ("model", "summary_model"):
        if (name := getattr(definition, key)) and name not in models:
            yield key, f"There is no [models.{name}]. Known: {', '.join(models) or 'none'}"
    if definition.model in models:
        yield from _size(definition, tools)

    for name in definition.builtin_tools or ():
        if name not in BUILTIN_TOOLS:
            yield "builtin_tools", f"{name} is not one of {', '.join(BUILTIN_TOOLS)}"
    if definition.verdict and tools["verdict"] is not BUILTIN_TOOLS["verdict"]:
        yield "verdict", "This needs the tool name `verdict`, which one of the tools has taken"

    # An MCP server's tools are not known until it is asked.
    if not definition.mcp:
        yield from _rules(definition, tools)
    if definition.observe and (definition.observe in tools or not definition.mcp):
        if problem := unfit_to_observe(tools.get(definition.observe)):
            yield "observe", problem

    for index, trigger in enumerate(definition.on):
        if not Agent.objects.filter(name=trigger.agent).exists():
            yield f"on[{index}].agent", f"There is no agent {trigger.agent}"
        if trigger.event_type not in PAYLOAD_TYPES:
            yield f"on[{index}].event_type", f"Not one of {', '.join(sorted(PAYLOAD_TYPES))}"


def _size(definition: AgentDefinition, tools: dict[str, Tool]) -> Iterator[Mistake]:
    instructions = instructions_for(definition, definition.model, tools)
    needed, cap = size_of_frame(instructions).ceiling, instructions.limits.max_tokens
    if needed >= cap:
        yield (
            "instructions",
            f"With the tool schemas they take up to {needed:,} tokens, which leaves no room under "
            f"the cap of {cap:,}. Shorten them, or raise max_tokens and the model's context_window",
        )


def _rules(definition: AgentDefinition, tools: dict[str, Tool]) -> Iterator[Mistake]:
    for index, rule in enumerate(definition.rules):
        if not any(map(rule.covers, tools)):
            yield f"rules[{index}].tool", f"The agent has no tool {rule.tool}"
        if rule.requires and rule.requires not in tools:
            yield f"rules[{index}].requires", f"The agent has no tool {rule.requires}"
