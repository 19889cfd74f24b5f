"""`harness export`"""

import io
from argparse import ArgumentParser
from typing import Any

from sessions_app.access.policy import Principal
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.models import Role
from sessions_app.transfer.exporting import FORMATS, export


class Command(ConsoleCommand):
    help = "Write sessions as events, as examples for fine-tuning, or as a report."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sessions", nargs="*", metavar="SESSION", help="by default, all")
        parser.add_argument("--format", choices=FORMATS, default="events")
        parser.add_argument(
            "--rated-up", action="store_true", help="with openai: only the runs that are rated up"
        )

    def handle(self, *, sessions: list[str], format: str, rated_up: bool, **options: Any) -> None:
        # The file is UTF-8, whatever the terminal's encoding is.
        binary: io.BufferedIOBase | None = getattr(self.stdout, "buffer", None)
        pieces = export(Principal(COMMAND_LINE, Role.ADMIN), sessions, format, rated_up=rated_up)
        is_empty = True
        for piece in pieces:
            is_empty = False
            if binary:
                binary.write(piece)
            else:
                self.stdout.write(piece.decode(), ending="")
        self.stdout.flush()
        if is_empty:
            self.tell("No run is rated up." if rated_up else "There is nothing to export.")
