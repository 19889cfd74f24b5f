"""`harness export`"""

import io
from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from django.http import QueryDict

from sessions_app.access.policy import Principal
from sessions_app.errors import Invalid
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.models import Role
from sessions_app.review.listing import Filters, view_from
from sessions_app.transfer.exporting import FORMATS, export


class Command(ConsoleCommand):
    help = "Write sessions as events, as examples for fine-tuning, or as a report."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sessions", nargs="*", metavar="SESSION", help="by default, all")
        parser.add_argument("--format", choices=FORMATS, default="events")
        parser.add_argument(
            "--rated-up", action="store_true", help="with openai: only the runs that are rated up"
        )
        parser.add_argument(
            "--where",
            action="append",
            metavar="FILTER=VALUE",
            help="a filter of the Sessions page, such as tag=refund or rating=down; repeat it",
        )

    def handle(self, *, sessions: list[str], format: str, rated_up: bool, **options: Any) -> None:
        filters = _filters(options["where"] or ())
        # The file is UTF-8, whatever the terminal's encoding is.
        binary: io.BufferedIOBase | None = getattr(self.stdout, "buffer", None)
        principal = Principal(COMMAND_LINE, Role.ADMIN)
        pieces = export(principal, sessions, format, rated_up=rated_up, filters=filters)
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


def _filters(pairs: Iterable[str]) -> Filters:
    query = QueryDict(mutable=True)
    for pair in pairs:
        key, _, value = pair.partition("=")
        if key not in Filters.model_fields or not value.strip():
            raise Invalid(
                f"--where takes FILTER=VALUE, with one of {', '.join(Filters.model_fields)}."
            )
        query.appendlist(key, value)
    return view_from(query)
