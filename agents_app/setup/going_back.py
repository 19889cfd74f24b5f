"""Works out what going back to an earlier version would change, before anything is changed."""

from collections.abc import Iterator
from dataclasses import dataclass

from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent
from agents_app.setup.agent_file import agent_file_from
from agents_app.setup.changes import describe_changes
from agents_app.setup.checks import mistakes_in
from agents_app.setup.hide_secrets import concealed, strings_in
from agents_app.setup.places import place_in_words
from agents_app.setup.secret_guard import needing_a_shell
from agents_app.setup.tables import shown_agent, table_of
from agents_app.setup.versions import DiffLine, changed_lines, find_version, latest_version
from sessions_app.masking.mask import mask_text


@dataclass(frozen=True)
class GoingBack:
    version: int
    """The newest, which this was worked out from."""
    changes: list[str]
    lines: list[DiffLine]
    secrets: list[str]
    """What becomes of each secret that differs, which the lines show only as masks."""
    irreversible: list[str]
    """What it removes that only `harness apply` can bring back."""
    obstacles: list[str]
    """Why it would be refused."""


def restored_definition(agent: Agent, number: int) -> AgentDefinition:
    """Return that version, but with the new value of any secret that was replaced since."""
    earlier = find_version(agent, number).definition
    shown = {"agents": {agent.name: shown_agent(earlier)}}
    return agent_file_from(shown, {"agents": {agent.name: table_of(earlier)}}).agents[agent.name]


def plan_going_back(agent: Agent, number: int) -> GoingBack:
    latest = latest_version(agent)
    agent.stored_definition = latest.stored_definition  # So that all of the plan is of one version.
    now, restored = agent.definition, restored_definition(agent, number)
    obstacles = [
        f"Only `harness apply` can bring back {what}."
        for what in sorted(needing_a_shell(now, restored))
    ]
    obstacles += [f"{key}: {mask_text(problem)}." for key, problem in mistakes_in(restored)]
    return GoingBack(
        version=latest.number,
        changes=[mask_text(sentence) for sentence in describe_changes(now, restored)],
        lines=changed_lines(agent.name, now, restored),
        secrets=list(_secrets(now, find_version(agent, number).definition, restored)),
        irreversible=[
            f"This removes {what}, which only `harness apply` can bring back."
            for what in needing_a_shell(restored, now)
        ],
        obstacles=obstacles,
    )


def _secrets(*definitions: AgentDefinition) -> Iterator[str]:
    tables = [{"agents": {"": table_of(each)}} for each in definitions]
    now, earlier, restored = map(strings_in, tables)
    for place, shown in strings_in(concealed(tables[-1])).items():
        secret, name = restored[place], place_in_words(place[2:])
        if secret != earlier.get(place):
            yield f"{name} was replaced since, and keeps its present value."
        elif secret not in (shown, now.get(place)):
            yield f"{name} gets back the secret that it had then."
