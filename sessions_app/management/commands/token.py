"""`harness token`"""

from argparse import ArgumentParser
from typing import Any

from sessions_app.access.credentials import create_token, revoke_token
from sessions_app.management.base import ConsoleCommand
from sessions_app.models import Role, Token


class Command(ConsoleCommand):
    help = "Create, list or revoke API tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new token; it is shown only once")
        create.add_argument("name")
        create.add_argument("--role", required=True, choices=Role.values)
        create.add_argument("--agent", default="", help="confine it to this agent's sessions")
        actions.add_parser("list", help="list the tokens that are not revoked")
        actions.add_parser("revoke", help="end a token").add_argument("name")

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "create":
            self.stdout.write(
                create_token(options["name"], Role(options["role"]), options["agent"])
            )
        elif action == "revoke":
            revoke_token(options["name"])
            self.tell(f"Revoked {options['name']}.")
        else:
            for token in Token.objects.filter(revoked_at=None).order_by("name"):
                created = f"{token.created_at:%Y-%m-%d}"
                self.stdout.write("\t".join([token.name, token.role, token.agent or "-", created]))
