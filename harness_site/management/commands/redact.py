"""`harness redact`"""

from argparse import ArgumentParser
from typing import Any

from harness_site.redaction.actions import redact
from harness_site.redaction.command import ErasingCommand
from harness_site.redaction.plan import plan_redaction
from sessions_app.errors import Invalid
from sessions_app.management.base import COMMAND_LINE


class Command(ErasingCommand):
    help = "Erase the payloads of events, or memories, and every copy of them. There is no undo."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("session", nargs="?", metavar="SESSION")
        parser.add_argument("seqs", nargs="*", type=int, metavar="SEQ")
        parser.add_argument("--memory", nargs="+", type=int, default=[], metavar="ID")
        super().add_arguments(parser)

    def handle(self, *, session: str, seqs: list[int], memory: list[int], **options: Any) -> None:
        if session and not seqs:
            raise Invalid("Name the events by their numbers, as in: harness redact SESSION 41 42")
        events = [(session, seq) for seq in seqs]
        if options["dry_run"]:
            self.preview(plan_redaction(events, memory))
        else:
            self.report(redact(events, memory, actor=COMMAND_LINE, reason=options["reason"]))
