"""`harness token`"""

from argparse import ArgumentParser
from typing import Any

from sessions_app.access.agent_names import check_agent_of_scope
from sessions_app.access.groups import group_names
from sessions_app.access.tokens import create_token, revoke_token
from sessions_app.errors import Invalid
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.models import Role, Token


class Command(ConsoleCommand):
    help = "Create, list or revoke API tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new token; it is shown only once")
        create.add_argument("name")
        create.add_argument("--role", required=True, choices=Role.values)
        create.add_argument("--agent", default="", help="confine it to this agent's sessions")
        create.add_argument("--expires", default="", metavar="DURATION", help="such as 12h or 30d")
        create.add_argument(
            "--group", action="append", default=[], help="read only what this group reads"
        )
        create.add_argument(
            "--scope",
            action="append",
            default=[],
            help="also reach this scope of memory, such as user:42 or 'user:*'",
        )
        actions.add_parser(
            "list", help="print name, role, agent, creation, expiry, groups and scopes"
        )
        actions.add_parser("revoke", help="end a token").add_argument("name")

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "create":
            secret = create_token(
                options["name"],
                Role(options["role"]),
                options["agent"],
                scopes=options["scope"],
                groups=options["group"],
                expires=options["expires"],
                actor=COMMAND_LINE,
            )
            self.stdout.write(secret)
            self._warn_of_unknown_agents(options["agent"], options["scope"])
        elif action == "revoke":
            revoke_token(options["name"], actor=COMMAND_LINE)
            self.tell(f"Revoked {options['name']}.")
        else:
            for token in Token.objects.filter(revoked_at=None).order_by("name"):
                self.stdout.write("\t".join(column or "-" for column in _columns(token)))

    def _warn_of_unknown_agents(self, agent: str, scopes: list[str]) -> None:
        """Warn, and do not refuse: a script may make the token before it applies the agent."""
        for scope in [f"agent:{agent}"] * bool(agent) + scopes:
            try:
                check_agent_of_scope(scope)
            except Invalid as mistake:
                self.tell(f"{mistake} The token reaches nothing of it until there is.")


def _columns(token: Token) -> list[str]:
    verb = "expired" if token.has_expired else "expires"
    return [
        token.name,
        token.role,
        token.agent,
        f"{token.created_at:%Y-%m-%d}",
        f"{verb} {token.expires_at:%Y-%m-%dT%H:%MZ}" if token.expires_at else "",
        ",".join(group_names(token)),
        ",".join(token.scopes),
    ]
