"""The stored models and agents, as the tables of an agent file."""

from collections.abc import Iterable
from contextlib import suppress

from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent
from agents_app.setup.hide_secrets import concealed
from sessions_app.errors import NotFound
from sessions_app.llm.connections import stored_settings
from sessions_app.values import JsonObject, Value


def table_of(record: Value) -> JsonObject:
    return record.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def stored_tables(*, models: Iterable[str] = (), agents: Iterable[str] = ()) -> JsonObject:
    """Return the tables, secrets and all, of those named that exist."""
    tables: JsonObject = {"models": {}, "agents": {}}
    for name in models:
        with suppress(NotFound):
            tables["models"][name] = stored_settings(name)
    for agent in Agent.objects.filter(name__in=[name for name in agents if name.isprintable()]):
        tables["agents"][agent.name] = table_of(agent.definition)
    return tables


def shown_model(name: str) -> JsonObject:
    table: JsonObject = concealed({"models": {name: stored_settings(name)}})["models"][name]
    return table


def shown_agent(definition: AgentDefinition) -> JsonObject:
    table: JsonObject = concealed({"agents": {"": table_of(definition)}})["agents"][""]
    return table
