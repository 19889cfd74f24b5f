"""`harness apply`: creates or updates the models and agents of an agent file."""

import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from agents_app.definition.whole_file import AgentFile
from agents_app.models import Agent
from agents_app.runs.queue import find_agent
from agents_app.setup.agent_file import read_agent_file
from agents_app.setup.apply import apply_file
from sessions_app.errors import Invalid, Refusal
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand


class Command(ConsoleCommand):
    help = "Create or update the models and agents of a TOML file, all or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            content = read_agent_file(file)
            report = apply_file(content, actor=COMMAND_LINE, has_shell=True)
        except Refusal as refusal:
            raise Invalid(f"{file}: {refusal}") from refusal
        self.stdout.write("\n".join(report))
        for name in content.agents:
            agent = find_agent(name)
            if f"agent {name}: updated" in report:
                self._tell_what_was_replaced(agent)
            if agent.retired:
                self.tell(f"Note: {name} is retired, and stays so. Reinstate it on its page.")
        for variable in sorted(_variables(content)):
            if not os.environ.get(variable):
                self.tell(f"Note: {variable} is not set here. Set it where the console runs.")

    def _tell_what_was_replaced(self, agent: Agent) -> None:
        replaced = agent.versions.order_by("-number")[1:].first()
        if replaced and not replaced.from_file:
            self.tell(
                f"Note: this replaces version {replaced.number} of {agent.name}, which "
                f"{replaced.actor} made in the console. The agent's History page can bring it back."
            )


def _variables(file: AgentFile) -> set[str]:
    named = [model.api_key_env for model in file.models.values()]
    for agent in file.agents.values():
        named += [agent.notify_env, *(tool.bearer_env for tool in (*agent.tools, *agent.mcp))]
        named += [variable for server in agent.mcp for variable in server.pass_env]
    return set(filter(None, named))
