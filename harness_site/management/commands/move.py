"""`harness move`"""

from typing import Any

from django.conf import settings
from django.core.management import CommandError

from harness_site.operations.sqlite_to_postgres import MOVED, move_to_postgresql
from harness_site.processes.home_lock import lock_home
from sessions_app.management.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Move the data folder's database into the PostgreSQL of HARNESS_DATABASE_URL."

    def handle(self, *args: Any, **options: Any) -> None:
        with lock_home("Stop it first."):
            missing = move_to_postgresql(self.tell)
        self.tell(
            f"Moved. The old database is now {settings.HARNESS_HOME / MOVED}. No redaction reaches "
            "it, so delete it once `harness verify` passes."
        )
        if missing:
            raise CommandError(
                f"{len(missing):,} file(s) are in neither the data folder nor the stores that are "
                f"set, such as {missing[0]}. Check HARNESS_BLOBS_URL and HARNESS_ARCHIVE_URL."
            )
