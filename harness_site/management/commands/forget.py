"""`harness forget`"""

from argparse import ArgumentParser
from typing import Any

from harness_site.redaction.actions import forget
from harness_site.redaction.command import ErasingCommand
from harness_site.redaction.plan import plan_forgetting
from sessions_app.management.base import COMMAND_LINE


class Command(ErasingCommand):
    help = "Erase one end user's sessions and memories. There is no undo."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user", metavar="user:ID")
        super().add_arguments(parser)

    def handle(self, *, user: str, **options: Any) -> None:
        if options["dry_run"]:
            self.preview(plan_forgetting(user))
        else:
            self.report(forget(user, actor=COMMAND_LINE, reason=options["reason"]))
