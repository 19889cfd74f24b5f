"""`harness wrap`: runs a program with its model traffic pointed at the gateway."""

import os
import secrets
import sys
import time
from argparse import ArgumentParser
from pathlib import PurePath
from typing import Any

from django.core.management import CommandError
from django.urls import reverse

from agents_app.models import Agent
from agents_app.runs.queue import find_agent
from agents_app.setup.clients.discovery import find_console
from agents_app.setup.clients.endpoint import Endpoint, require_external
from agents_app.setup.clients.foreground import run_in_foreground
from agents_app.setup.clients.launch import launch, program_in
from agents_app.setup.clients.tokens import first_conversation, leased_token
from sessions_app.access.links import absolute
from sessions_app.actions.sessions import check_name
from sessions_app.errors import NotFound
from sessions_app.log.audit import audit
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.values import inert, well_formed

OTHER_PROVIDERS = (
    *("AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "OPENROUTER_API_KEY"),
    *("MISTRAL_API_KEY", "GROQ_API_KEY", "DEEPSEEK_API_KEY", "XAI_API_KEY"),
)


class Command(ConsoleCommand):
    help = "Run a program with its model traffic pointed at the gateway."
    verbatim: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = "%(prog)s [--session NAME | --separate] AGENT -- COMMAND..."
        parser.add_argument("name", metavar="AGENT", help="an external agent")
        parser.add_argument("command", metavar="COMMAND", nargs="+", help="such as claude or codex")
        sessions = parser.add_mutually_exclusive_group()
        sessions.add_argument(
            "--session", default="", metavar="NAME", help="log everything in this session"
        )
        sessions.add_argument(
            "--separate",
            action="store_true",
            help="give each conversation a session of its own, as a server needs",
        )

    def run_from_argv(self, argv: list[str]) -> None:
        """Keep the command from argparse, which would drop a `--` of its own."""
        end = argv.index("--") if "--" in argv else len(argv)
        self.verbatim = argv[end + 1 :]
        super().run_from_argv(argv[: end + 2])

    def handle(
        self, *, name: str, command: list[str], session: str, separate: bool, **options: Any
    ) -> None:
        agent, command = _external_agent(name), self.verbatim or command
        if session:
            check_name(session)
        elif not separate and not program_in(command)[0]:
            session = f"{agent.name}-{secrets.token_hex(6)}"
        sys.exit(self._run(agent, command, session))

    def _run(self, agent: Agent, command: list[str], session: str) -> int:
        program, started = well_formed(PurePath(command[0]).name)[:100], time.time_ns()
        with leased_token(agent, actor=COMMAND_LINE) as token:
            endpoint = Endpoint.of(agent, find_console(agent, token.secret), session)
            arguments, environment = launch(command, endpoint, token.secret, os.environ)
            # Not its arguments, which may hold a prompt: the audit log is never redacted.
            audit(COMMAND_LINE, "agent.wrapped", agent.name, program=program, token=token.name)
            self.tell(f"Watch at {absolute(reverse('conversations', args=[agent.name]))}")
            if not program_in(command)[0] and (keys := [*filter(os.environ.get, OTHER_PROVIDERS)]):
                self.tell(f"Note: calls made with {', '.join(keys)} do not pass the gateway.")
            try:
                status = run_in_foreground(arguments, environment, token.renew_if_due)
            except OSError as error:
                raise CommandError(
                    inert(f"Cannot run {program}: {error.strerror}."),
                    returncode=127 if isinstance(error, FileNotFoundError) else 126,
                ) from None
        if conversation := first_conversation(agent, started, token.name):
            self.tell(f"The conversation is at {absolute(conversation.get_absolute_url())}")
        else:
            self.tell(f"Note: the gateway logged no model call from {program}.")
        return status


def _external_agent(name: str) -> Agent:
    try:
        agent = find_agent(name)
    except NotFound as missing:
        known = [each.name for each in Agent.objects.order_by("name") if each.definition.external]
        advice = f"External agents: {', '.join(known[:20])}." if known else ""
        raise NotFound(
            f"{missing} {advice or 'Make one with Connect an agent on the home page.'}"
        ) from None
    require_external(agent)
    return agent
