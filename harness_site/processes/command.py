"""The base of the commands that run one service of a scaled-out installation."""

from typing import Any, NoReturn

from django.conf import settings
from django.core.management import CommandError

from harness_site.processes.life import Service, live
from sessions_app.management.base import ConsoleCommand


class PartCommand(ConsoleCommand):
    def execute(self, *args: Any, **options: Any) -> str | None:
        if not settings.HARNESS_REDIS_URL:
            raise CommandError(
                "Separate processes need HARNESS_DATABASE_URL (PostgreSQL) and HARNESS_REDIS_URL. "
                "Set both, or run everything in one process with `harness up`."
            )
        return super().execute(*args, **options)

    def run_part(self, part: Service, ready_line: str) -> NoReturn:
        def announce() -> None:
            self.stdout.write(ready_line)
            self.stdout.flush()

        live([part], announce)
