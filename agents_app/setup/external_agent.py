"""Makes an external agent in one step, with its model and its starter rules."""

from itertools import count

from django.db import transaction

from agents_app.models import Agent
from agents_app.setup.connecting import model_names, save_model
from agents_app.setup.edit import add_starter_rules, create_agent
from sessions_app.values import JsonObject


def create_external_agent(
    name: str, table: JsonObject, *, new_model: JsonObject | None, starter_rules: bool, actor: str
) -> Agent:
    """Create all of it or nothing. A new model is named after the agent."""
    with transaction.atomic():
        if new_model:
            table = table | {"model": _free_model_name(name)}
            save_model(table["model"], new_model, seen="", actor=actor)
        agent = create_agent(name, table | {"external": True}, actor=actor)
        if starter_rules:
            add_starter_rules(agent, actor=actor)
    return agent


def _free_model_name(stem: str) -> str:
    taken = model_names()
    names = (f"{stem[:60]}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)
