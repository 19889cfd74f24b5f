"""The mistakes in an agent that show only beside its tools, its model and the other agents."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import escape

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.tools import ToolDefinition
from agents_app.models import Agent, Channel
from agents_app.runs.instructions import instructions_for
from agents_app.setup.changes import REVIEW_KEYS
from agents_app.tools.builtin import BUILTIN_TOOLS
from agents_app.tools.mcp.naming import advice_on, could_name
from agents_app.tools.tool import Tool, unfit_to_observe
from agents_app.tools.toolbox import declared_tools
from agents_app.triggers.webhooks.senders import is_standard_secret
from sessions_app.access.event_types import is_private
from sessions_app.context.size import size_of_frame
from sessions_app.log.registry import PAYLOAD_TYPES
from sessions_app.masking.vault import is_lost
from sessions_app.models import ModelConnection

Mistake = tuple[str, str]
"""A key of the agent's table, and what is wrong with it."""
GATEWAY_KEYS = {"models", "any_model", "client_key", "on_pause"}
MEMORY_KEYS = {"summary_model", "memory_tokens", "memory_idle", "memory_review"}
EXTERNAL_KEYS = {"model", "external", "instructions", "memory", "budget", "timezone", "notify_env"}
EXTERNAL_KEYS |= {"rules", "approval_timeout", "retention", *GATEWAY_KEYS, *MEMORY_KEYS}
EXTERNAL_KEYS |= {"notify", "escalate_to", "escalate_after", *REVIEW_KEYS}
_KEYWORDS_OF_AN_OBJECT = {
    *("type", "title", "description", "default", "examples", "deprecated", "definitions"),
    *("properties", "required", "additionalProperties", "patternProperties", "propertyNames"),
    *("unevaluatedProperties", "minProperties", "maxProperties", "readOnly", "writeOnly"),
    *("dependencies", "dependentRequired", "dependentSchemas", "const", "enum"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}


def mistakes_in(definition: AgentDefinition) -> Iterator[Mistake]:
    tools = declared_tools(definition)
    models = sorted(ModelConnection.objects.values_list("name", flat=True))
    for key in ("model", "summary_model", "fallback_model"):
        if (name := getattr(definition, key)) and name not in models:
            yield key, f"There is no [models.{name}]. Known: {', '.join(models) or 'none'}"
    yield from _channels(definition)
    yield from _monitors(definition, models)
    if definition.can.use_gateway:
        yield from _external(definition, models)
        return
    for key in _changed_keys(definition) & GATEWAY_KEYS:
        yield key, "This would do nothing, since only an external agent uses the gateway"
    if definition.model in models:
        yield from _size(definition, tools)
    if definition.fallback_model in models:
        yield from _fallback(definition, tools)

    for name in definition.builtin_tools or ():
        if name not in BUILTIN_TOOLS:
            yield "builtin_tools", f"{name} is not one of {', '.join(BUILTIN_TOOLS)}"
    if definition.verdict and tools["verdict"] is not BUILTIN_TOOLS["verdict"]:
        yield "verdict", "This needs the tool name `verdict`, which one of the tools has taken"

    for index, server in enumerate(definition.mcp):
        if taken := [name for name in tools if name.startswith(server.prefix)]:
            yield f"mcp[{index}].name", f"The tool {taken[0]} would pass for one of this server's"
    yield from _rules(definition, tools)
    if definition.observe and (problem := _unfit_observer(definition, definition.observe, tools)):
        yield "observe", problem

    for index, webhook in enumerate(definition.webhooks):
        secret = webhook.secret if webhook.verify == "standard" else None
        if secret and not (is_standard_secret(secret) or is_lost(secret)):
            yield f"webhooks[{index}].secret", "Expected base64, with or without whsec_ before it"
    for index, trigger in enumerate(definition.on):
        if not Agent.objects.filter(name=trigger.agent).exists():
            yield f"on[{index}].agent", f"There is no agent {trigger.agent}"
        if trigger.event_type not in (known := [t for t in PAYLOAD_TYPES if not is_private(t)]):
            yield f"on[{index}].event_type", f"Not one of {', '.join(sorted(known))}"


def new_mistakes(definition: AgentDefinition, old: AgentDefinition | None) -> Iterator[Mistake]:
    """Find the mistakes that an earlier release stored. Those do not block other changes."""
    stored = [tool.parameters for tool in old.tools] if old else []
    for index, tool in enumerate(definition.tools):
        if tool.url and tool.parameters not in stored and (problem := misplaced_argument(tool)):
            yield f"tools[{index}].parameters", problem


def misplaced_argument(tool: ToolDefinition) -> str | None:
    """Catch `{"amount": {"type": "number"}}`, which is a valid schema of no arguments at all."""
    schema = tool.parameters or {}
    for key, value in schema.items():
        is_keyword = key in _KEYWORDS_OF_AN_OBJECT or key.startswith(("$", "x-"))
        if not is_keyword and (isinstance(value, dict) or not schema["properties"]):
            example = {"properties": {key: value if isinstance(value, dict) else {"type": "…"}}}
            return (
                f'The model would not see {key[:64]} as an argument. Put it under "properties", '
                f"as in {json.dumps(example, ensure_ascii=False)[:200]}"
            )
    return None


def needs_of_missing_tools(definition: AgentDefinition) -> set[str]:
    """Return the keys, such as `rules[0].tool` and `observe`, that name a tool it lacks."""
    tools = declared_tools(definition)
    keys = {key for key, _ in _rules(definition, tools)}
    if definition.observe and _unfit_observer(definition, definition.observe, tools):
        keys.add("observe")
    return keys


def _channels(definition: AgentDefinition) -> Iterator[Mistake]:
    for name in definition.channels:
        if not Channel.objects.filter(name=name).exists():
            key = "escalate_to" if name == definition.escalate_to else "notify"
            yield key, f"There is no channel {name}. Add it under Channels, in the console's menu"


def _external(definition: AgentDefinition, models: list[str]) -> Iterator[Mistake]:
    for key in sorted(_changed_keys(definition) - EXTERNAL_KEYS):
        yield key, "This would do nothing, since the console does not run an external agent"
    if definition.memory and definition.client_key and not definition.summary_model:
        yield "summary_model", "With `client_key`, name a model with its own key, for memory"
    for name in definition.other_models:
        if name not in models:
            yield "models", f"There is no [models.{name}]. Known: {', '.join(models) or 'none'}"


def _monitors(definition: AgentDefinition, models: list[str]) -> Iterator[Mistake]:
    for index, monitor in enumerate(definition.monitors):
        key = f"monitors[{index}].model"
        if monitor.model and monitor.model not in models:
            yield key, f"There is no [models.{monitor.model}]. Known: {', '.join(models) or 'none'}"
        has_own_key = monitor.model or definition.summary_model or not definition.client_key
        if monitor.asks and not has_own_key:
            yield key, "With `client_key`, name a model that has its own key"


def _changed_keys(definition: AgentDefinition) -> set[str]:
    fields = AgentDefinition.model_fields.items()
    return {f.alias or name for name, f in fields if getattr(definition, name) != f.default}


def _size(definition: AgentDefinition, tools: dict[str, Tool]) -> Iterator[Mistake]:
    instructions = instructions_for(definition, definition.model, tools)
    needed, cap = size_of_frame(instructions).ceiling, instructions.limits.max_tokens
    if needed >= cap:
        yield (
            "instructions",
            f"With the tool schemas they take up to {needed:,} tokens, which leaves no room under "
            f"the cap of {cap:,}. Shorten them, or raise max_tokens and the model's context_window",
        )


def _fallback(definition: AgentDefinition, tools: dict[str, Tool]) -> Iterator[Mistake]:
    if definition.fallback_model == definition.model:
        yield "fallback_model", "This must be another model than the agent's own"
    elif any(_size(definition.model_copy(update={"model": definition.fallback_model}), tools)):
        yield "fallback_model", "The instructions and tool schemas leave no room in its context"


def _rules(definition: AgentDefinition, tools: dict[str, Tool]) -> Iterator[Mistake]:
    """Find the rules that name a tool which the agent does not have.

    A name that could be an MCP server's is checked again by each run, against its list.
    """
    servers = definition.mcp
    for index, rule in enumerate(definition.rules):
        named = {"tool": rule.tool, "requires": escape(rule.requires or "")}
        for key, pattern in named.items():
            is_declared = any(fnmatchcase(name, pattern) for name in tools)
            if pattern and not is_declared and not any(could_name(s, pattern) for s in servers):
                name = getattr(rule, key)
                advice = advice_on(name, servers)
                yield f"rules[{index}].{key}", f"The agent has no tool {name}{advice}"


def _unfit_observer(definition: AgentDefinition, name: str, tools: dict[str, Tool]) -> str | None:
    if name in tools or not definition.mcp:
        return unfit_to_observe(tools.get(name))
    for server in definition.mcp:
        if could_name(server, escape(name)):
            is_read = server.effect_of(name) == "read"
            return None if is_read else f'{server.name} must give it the effect "read" in `effects`'
    return f"The agent has no such tool{advice_on(name, definition.mcp)}"
