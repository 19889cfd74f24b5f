"""`harness backup`"""

from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import DatabaseError

from harness_site.operations.backups import write_backup
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand, prepare_database


class Command(ConsoleCommand):
    help = "Write a consistent copy of the console's data, also while it runs."
    prepares_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        with suppress(DatabaseError):  # A full disk must not stop a backup to another.
            prepare_database()
        missing = write_backup(file, actor=COMMAND_LINE)
        self.tell(f"Wrote {file}. Keep it as private as the data folder.")
        if missing:
            raise CommandError(
                f"It lacks {len(missing):,} file(s) that are missing from storage, such as "
                f"{missing[0]}. Run `harness verify`."
            )
