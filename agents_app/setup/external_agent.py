"""Makes an external agent in one step, with its model and its starter rules."""

from django.db import transaction

from agents_app.models import Agent
from agents_app.setup.connecting import free_model_name, save_model
from agents_app.setup.edit import add_starter_rules, create_agent
from sessions_app.values import JsonObject


def create_external_agent(
    name: str, table: JsonObject, *, new_model: JsonObject | None, starter_rules: bool, actor: str
) -> Agent:
    """Create all of it or nothing. A new model is named after the agent."""
    with transaction.atomic():
        if new_model:
            table = table | {"model": free_model_name(name)}
            save_model(table["model"], new_model, seen="", actor=actor)
        agent = create_agent(name, table | {"external": True}, actor=actor)
        if starter_rules:
            add_starter_rules(agent, actor=actor)
    return agent
