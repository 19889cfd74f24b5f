"""Writes an agent and its models as a file that `harness apply` reads back, with no secret."""

import tomli_w

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.fields import has_null, typed_duration
from agents_app.models import Agent
from agents_app.setup.hide_secrets import strings_in
from agents_app.setup.tables import shown_agent, shown_model
from sessions_app.masking.mask import contains_mask
from sessions_app.values import JsonObject, dumps

_ABOUT_MASKS = (
    "# Each mask stands for a secret that the console has stored, and keeps when this is applied.\n"
    "# On another console, put the secret in its place.\n\n"
)
_LISTS_OF_TABLES = ("tools", "mcp", "rules", "on", "webhooks", "notify", "monitors")
_FIRST_KEYS = ("name", "description")


def export_agent(agent: Agent) -> str:
    definition = agent.definition
    parts = [as_toml({"models": {name: shown_model(name)}}) for name in definition.models]
    text = "\n".join([*parts, agent_as_toml(agent.name, definition)])
    return _ABOUT_MASKS + text if contains_mask(text) else text


def agent_as_toml(name: str, definition: AgentDefinition) -> str:
    table = _with_durations(shown_agent(definition))
    # Left to itself, the writer would put a short tool on one line and a long one on several.
    lists = {key: table.pop(key) for key in _LISTS_OF_TABLES if table.get(key)}
    parts = [as_toml({"agents": {name: table}})]
    prefix = as_toml({name: 0}).removesuffix(" = 0\n")
    for key, items in lists.items():
        for item in items:
            ordered = {first: item[first] for first in _FIRST_KEYS if first in item} | item
            written = as_toml({"agents": {name: {key: _writable(_with_durations(ordered))}}})
            parts.append(f"[[agents.{prefix}.{key}]]\n" + written.partition("\n")[2])
    return "\n".join(parts)


def as_toml(tables: JsonObject) -> str:
    # A string of several lines cannot hold a carriage return.
    is_plain = not any("\r" in text for text in strings_in(tables).values())
    return tomli_w.dumps(tables, multiline_strings=is_plain)


def _writable(table: JsonObject) -> JsonObject:
    """Write any value that holds a null as JSON text, since TOML has no null."""
    return {key: dumps(value) if has_null(value) else value for key, value in table.items()}


def _with_durations(table: JsonObject) -> JsonObject:
    """Write durations with their units. They are the only floats at this level."""
    return {
        key: typed_duration(value) if isinstance(value, float) else value
        for key, value in table.items()
    }
