"""`harness archive`"""

from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from harness_site.stores import age_in
from sessions_app.archiving.archive import Archiver
from sessions_app.log.files.stores import Unreachable
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand


class Command(ConsoleCommand):
    help = "Move the payloads of old events to the archive."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--older-than", metavar="AGE", help="such as 90d; by default, HARNESS_ARCHIVE_AFTER"
        )
        parser.add_argument(
            "--shrink",
            action="store_true",
            help="then give the freed space back to the disk; agents and pages wait meanwhile",
        )

    def handle(self, *, older_than: str | None, shrink: bool, **options: Any) -> None:
        try:
            age = settings.HARNESS_ARCHIVE_AFTER if older_than is None else age_in(older_than)
        except ValueError as error:
            raise CommandError(f"--older-than: {error}.") from None

        problems: list[str] = []
        archiver = Archiver(age, actor=COMMAND_LINE, report=problems.append)
        try:
            moved = archiver.run()
        except Unreachable as error:
            done = f"{archiver.moved.events:,} events had been archived, and nothing is lost."
            raise Unreachable(f"{error} {done}") from error

        if moved.events or moved.blobs:
            self.stdout.write(
                f"Archived {moved.events:,} events in {moved.segments:,} segments, and "
                f"{moved.blobs:,} blobs: {moved.bytes_before:,} bytes became {moved.bytes_after:,}."
            )
        else:
            self.stdout.write("Nothing to archive: the rest is too recent, or still in use.")
        if shrink:
            _shrink()
        for problem in problems:
            self.tell(problem)
        if problems:
            raise CommandError("Some of it could not be archived. Run `harness verify`.")


def _shrink() -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        else:
            cursor.execute("VACUUM FULL event")
