"""What every `harness` command shares: a ready database, and failures told in a sentence."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from sessions_app import hooks
from sessions_app.access.tokens import ensure_owner
from sessions_app.errors import Refusal
from sessions_app.masking import known_secrets
from sessions_app.masking.mask import mask_text
from sessions_app.values import inert

COMMAND_LINE = "command line"
"""The actor of what is done with a command."""


class ConsoleCommand(BaseCommand):
    prepares_database = True
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.prepares_database:
                prepare_database()
                hooks.command_starting(command=type(self))
                known_secrets.refresh()
            output = super().execute(*args, **options)
            sys.stdout.flush()  # A full disk must be heard of before success is claimed.
            return output
        except Refusal as refusal:
            raise CommandError(inert(str(refusal))) from refusal
        except (DatabaseError, sqlite3.Error) as error:
            raise CommandError(mask_text(f"The database cannot be used: {error}")) from error
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:
            # The reader has left, as `head` does. Python would complain again when it flushes.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except OSError as error:
            raise CommandError(inert(f"A file cannot be used: {error}")) from error

    def tell(self, progress: str) -> None:
        """Report progress on standard error, since standard output is for results."""
        self.stderr.write(inert(progress), style_func=str)


@contextmanager
def preparing_alone() -> Iterator[None]:
    """Take the lock on migrating, so that processes which start together on any host take turns."""
    if connection.vendor == "sqlite":
        with FileLock(settings.HARNESS_HOME / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext('harness: preparing'))")
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(hashtext('harness: preparing'))")


def prepare_database() -> None:
    with preparing_alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
        ensure_owner()
