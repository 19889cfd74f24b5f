"""`harness redact`"""

import sys
from argparse import ArgumentParser
from getpass import getpass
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
        parser.add_argument(
            "--words",
            action="store_true",
            help="also erase all that holds the secrets on standard input, one to a line",
        )
        super().add_arguments(parser)

    def handle(self, *, session: str, seqs: list[int], memory: list[int], **options: Any) -> None:
        if session and not seqs:
            raise Invalid("Name the events by their numbers, as in: harness redact SESSION 41 42")
        events = [(session, seq) for seq in seqs]
        words = _secret_words() if options["words"] else []
        if not options["dry_run"]:
            reason = options["reason"]
            self.report(redact(events, memory, actor=COMMAND_LINE, reason=reason, words=words))
        elif (plan := plan_redaction(events, memory, words=words)).extent:
            self.preview(plan, words)
        else:
            self.stdout.write("Nothing holds these words.")


def _secret_words() -> list[str]:
    """Read them from standard input, since arguments are kept in the shell's history."""
    if sys.stdin.isatty():
        words = list(iter(lambda: getpass("A secret, or Enter to go on: "), ""))
    else:
        words = sys.stdin.read().splitlines()
    if not any(map(str.strip, words)):
        raise Invalid("--words reads the secrets from standard input, which had none.")
    return words
