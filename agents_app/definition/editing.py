"""Changes one of an agent's rules, leaving alone whatever else has changed meanwhile."""

from hashlib import sha256

from pydantic import ValidationError

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.apply import apply_file
from agents_app.definition.file import AgentFile
from agents_app.definition.rules import Rule
from agents_app.models import Agent
from agents_app.tools.python import described
from sessions_app.errors import Conflict, Invalid, explain
from sessions_app.log.append import locked


def key_of(rule: Rule) -> str:
    """Names a rule by what it says, so that a key goes stale exactly when its rule changes."""
    return sha256(rule.model_dump_json().encode()).hexdigest()[:16]


def find_rule(agent: Agent, key: str) -> Rule:
    for rule in agent.definition.rules:
        if key_of(rule) == key:
            return rule
    raise Conflict("Someone has changed or removed this rule meanwhile. See the agent's page.")


def replace_rule(agent: Agent, old: Rule | None, new: Rule | None, *, actor: str) -> None:
    """With no `old` this adds a rule, and with no `new` it removes one."""
    rules = list(agent.definition.rules)
    if new and new != old and new in rules:
        raise Conflict(f"{agent.name} has this rule already.")
    place = rules.index(old) if old else len(rules)
    rules[place : place + 1] = [new] if new else []
    try:
        values = agent.definition.model_dump(exclude_unset=True) | {"rules": rules}
        definition = AgentDefinition.model_validate(values)
    except ValidationError as error:
        raise Invalid(explain(error.errors())) from None

    # Applying imports each Python tool. Its module runs now, and not inside the transaction.
    for tool in definition.tools:
        if tool.python:
            described(tool, definition.folders)
    with locked(agent.main_session):
        stored = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk).stored_definition
        if stored != agent.stored_definition:
            raise Conflict(f"{agent.name} was changed at the same moment. Try again.")
        apply_file(AgentFile(agents={agent.name: definition}), actor=actor)
