"""`harness restore`"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from harness_site.operations.backups import restore_backup
from harness_site.processes.home_lock import lock_home
from sessions_app.management.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Bring a backup back, with the console stopped."
    prepares_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="set the present data aside")

    def handle(self, *, file: Path, replace: bool, **options: Any) -> None:
        with lock_home("Stop it first."):
            aside = restore_backup(file, replace=replace, tell=self.tell)
        self.tell(f"Restored {file}." + (f" The earlier data is in {aside}." if aside else ""))
