"""`harness login`"""

from argparse import ArgumentParser
from typing import Any

from sessions_app.access.links import make_link_for
from sessions_app.access.tokens import ensure_owner
from sessions_app.errors import NotFound
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.models import User


class Command(ConsoleCommand):
    help = "Print a one-time sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user", nargs="?", help="by default, the owner")

    def handle(self, *, user: str | None, **options: Any) -> None:
        account = User.objects.filter(username=user).first() if user else ensure_owner()
        if account is None or not account.is_active:
            raise NotFound(f"There is no active user {user or account}.")
        self.stdout.write(make_link_for(account, actor=COMMAND_LINE))
