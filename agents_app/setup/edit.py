"""Changes one part of an agent, leaving alone whatever else has changed meanwhile.

`seen` is the number of the version that the change was made against, if the caller knows it.
"""

from hashlib import sha256
from typing import Any

from django.db import transaction
from pydantic import ValidationError

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.monitors import Monitor
from agents_app.definition.rules import Rule
from agents_app.definition.starter_rules import STARTER_RULES
from agents_app.definition.whole_file import AgentFile
from agents_app.models import Agent
from agents_app.setup.agent_file import agent_file_from
from agents_app.setup.apply import apply_file
from agents_app.setup.checks import needs_of_missing_tools
from agents_app.setup.going_back import restored_definition
from agents_app.setup.tables import shown_agent
from agents_app.setup.versions import find_version, latest_version
from agents_app.tools.python import described
from sessions_app.errors import Conflict, Invalid, NotFound, explain
from sessions_app.log.append import locked
from sessions_app.values import JsonObject


def create_agent(name: str, table: JsonObject, *, actor: str) -> Agent:
    file = agent_file_from({"agents": {name: table}})
    with transaction.atomic():
        if Agent.objects.filter(name=name).exists():
            raise Conflict(
                f"There is an agent called {name} already. Choose another name.", code="name_taken"
            )
        apply_file(file, actor=actor)
    return Agent.objects.get(name=name)


def change_agent(agent: Agent, changes: JsonObject, *, seen: int | None, actor: str) -> None:
    """Replace these keys of its table. None returns a key to its default."""
    if seen is not None:
        then = find_version(agent, seen).definition
        for key, name in AgentDefinition.attributes().items():
            if key in changes:
                require_same(agent, key, getattr(then, name), getattr(agent.definition, name))
    merged = shown_agent(agent.definition) | changes
    table = {key: value for key, value in merged.items() if value is not None}
    _save(agent, agent_file_from({"agents": {agent.name: table}}).agents[agent.name], actor)


def find_tool(definition: AgentDefinition, name: str) -> JsonObject:
    """Return the table of one of the agent's tools, without its secrets."""
    for table in shown_agent(definition).get("tools", ()):
        if table["name"] == name:
            found: JsonObject = table
            return found
    raise NotFound(f"The agent has no tool {name[:64]!r} of its own.")


def replace_tool(
    agent: Agent, name: str | None, new: JsonObject | None, *, seen: int | None, actor: str
) -> None:
    """Replace a tool. With no `name` this adds one, and with no `new` it removes one."""
    definition = agent.definition
    tools = shown_agent(definition).get("tools", [])
    place = tools.index(find_tool(definition, name)) if name else len(tools)
    if name and seen is not None:
        then = {tool.name: tool for tool in find_version(agent, seen).definition.tools}
        require_same(agent, f"the tool {name}", then.get(name), definition.tools[place])
    if name and (new or {}).get("name") != name:
        _require_unused(definition, place, (new or {}).get("name"))
    tools[place : place + 1] = [] if new is None else [new]
    change_agent(agent, {"tools": tools}, seen=None, actor=actor)


def _require_unused(definition: AgentDefinition, place: int, new_name: str | None) -> None:
    """Refuse to remove or rename a tool that a rule or the observation would then miss."""
    tools = list(definition.tools)
    tool = tools.pop(place)
    tools += [tool.model_copy(update={"name": new_name})] if new_name else []
    after = definition.model_copy(update={"tools": tuple(tools)})
    needs = needs_of_missing_tools(after) - needs_of_missing_tools(definition)
    steps = []
    if rules := {key.partition(".")[0] for key in needs - {"observe"}}:
        steps.append(
            f"Remove its {len(rules)} rules first." if len(rules) > 1 else "Remove its rule first."
        )
    if "observe" in needs:
        steps.append("The agent observes it: choose something else under Observe first.")
    if steps:
        verb = "renamed" if new_name else "removed"
        raise Invalid(f"{tool.name} cannot be {verb} yet. {' '.join(steps)}", code="tool_in_use")


def go_back(agent: Agent, number: int, *, seen: int | None, actor: str) -> None:
    """Make an earlier version the newest. A secret that was replaced since stays replaced."""
    if seen is not None:
        require_same(agent, agent.name, find_version(agent, seen).definition, agent.definition)
    _save(agent, restored_definition(agent, number), actor)


def key_of(rule: Rule) -> str:
    """Names a rule by what it says, so that a key goes stale exactly when its rule changes."""
    return sha256(rule.model_dump_json().encode()).hexdigest()[:16]


def find_rule(agent: Agent, key: str) -> Rule:
    for rule in agent.definition.rules:
        if key_of(rule) == key:
            return rule
    raise Conflict(
        "Someone has changed or removed this rule meanwhile. See the agent's page.",
        code="edit_conflict",
    )


def replace_rule(agent: Agent, old: Rule | None, new: Rule | None, *, actor: str) -> None:
    """Replace a rule. With no `old` this adds one, and with no `new` it removes one."""
    rules = list(agent.definition.rules)
    if new and new != old and new in rules:
        raise Conflict(f"{agent.name} has this rule already.", code="duplicate_rule")
    place = rules.index(old) if old else len(rules)
    rules[place : place + 1] = [new] if new else []
    _save_with(agent, actor, rules=rules)


def find_monitor(definition: AgentDefinition, name: str) -> Monitor:
    for monitor in definition.monitors:
        if monitor.name == name:
            return monitor
    raise NotFound(f"The agent has no monitor {name[:64]!r}.")


def replace_monitor(
    agent: Agent, name: str | None, new: Monitor | None, *, seen: int | None, actor: str
) -> None:
    """Replace a monitor. With no `name` this adds one, and with no `new` it removes one."""
    monitors = list(agent.definition.monitors)
    place = monitors.index(find_monitor(agent.definition, name)) if name else len(monitors)
    if name and seen is not None:
        then = {each.name: each for each in find_version(agent, seen).definition.monitors}
        require_same(agent, f"the monitor {name}", then.get(name), monitors[place])
    monitors[place : place + 1] = [new] if new else []
    _save_with(agent, actor, monitors=monitors)


def missing_starter_rules(agent: Agent) -> list[Rule]:
    """List the starter rules that the agent lacks. One that was edited is known by its reason."""
    rules = agent.definition.rules
    reasons, conditions = {rule.reason for rule in rules}, {rule.when for rule in rules}
    # One that names a tool is for a client that has it.
    fitting = (r for r in STARTER_RULES if r.tool == "*" or agent.definition.can.use_gateway)
    return [r for r in fitting if r.reason not in reasons and r.when not in conditions]


def add_starter_rules(agent: Agent, *, actor: str) -> list[Rule]:
    """Add the starter rules for coding agents, and return those that were new to it."""
    if missing := missing_starter_rules(agent):
        _save_with(agent, actor, rules=[*agent.definition.rules, *missing])
    return missing


def _save_with(agent: Agent, actor: str, **changes: object) -> None:
    try:
        values = agent.definition.model_dump(exclude_unset=True) | changes
        definition = AgentDefinition.model_validate(values)
    except ValidationError as error:
        raise Invalid(explain(error.errors())) from None
    _save(agent, definition, actor)


def require_same(agent: Agent, what: str, then: Any, now: Any) -> None:
    if then != now:
        latest = latest_version(agent)
        raise Conflict(
            f"Someone has changed {what} meanwhile, so nothing was saved. The latest version is "
            f"{latest.number}, by {latest.actor}. Copy what you need, and start again from that.",
            code="edit_conflict",
        )


def _save(agent: Agent, definition: AgentDefinition, actor: str) -> None:
    # Applying imports each Python tool. Its module runs now, and not inside the transaction.
    # Only stored tools are imported, since nothing has yet refused a new one.
    for tool in agent.definition.tools:
        if tool.python and tool in definition.tools:
            described(tool, agent.definition.folders)
    with locked(agent.main_session):
        stored = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk).stored_definition
        if stored != agent.stored_definition:
            raise Conflict(
                f"{agent.name} was changed at the same moment. Try again.", code="edit_conflict"
            )
        apply_file(AgentFile(agents={agent.name: definition}), actor=actor)
    agent.refresh_from_db()
