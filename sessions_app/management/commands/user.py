"""`harness user`"""

from argparse import ArgumentParser
from typing import Any

from sessions_app.access.credentials import add_user
from sessions_app.access.links import sign_in_link
from sessions_app.management.base import ConsoleCommand
from sessions_app.models import Role


class Command(ConsoleCommand):
    help = "Add a teammate, and print their sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_subparsers(dest="action", required=True).add_parser("add", help=self.help)
        add.add_argument("name")
        add.add_argument("--role", required=True, choices=["viewer", "operator", "admin"])

    def handle(self, *, name: str, role: str, **options: Any) -> None:
        self.stdout.write(sign_in_link(add_user(name, Role(role))))
