"""A console that lasts for one benchmark."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import django
from django.db import connection


@contextmanager
def throwaway_console(postgres_url: str) -> Iterator[None]:
    """The product's own settings, on a new data folder and a new database."""
    with TemporaryDirectory(prefix="harness-bench-") as home:
        # Whoever runs this may have a real console configured, which must stay untouched.
        for name in [name for name in os.environ if name.startswith("HARNESS_")]:
            del os.environ[name]
        os.environ["HARNESS_HOME"] = home
        os.environ["HARNESS_DATABASE_URL"] = postgres_url
        os.environ["DJANGO_SETTINGS_MODULE"] = "harness_site.settings"
        django.setup()

        configured = connection.settings_dict["NAME"]
        name = f"harness_bench_{secrets.token_hex(4)}" if postgres_url else str(configured)
        connection.settings_dict["TEST"]["NAME"] = name
        connection.creation.create_test_db(verbosity=0, serialize=False)
        try:
            yield
        finally:
            connection.creation.destroy_test_db(configured, verbosity=0)


def finish_jobs() -> None:
    """Do the background work that the log calls for, in this thread."""
    from sessions_app.models import Job
    from sessions_app.work import jobs

    while jobs.backlog():
        jobs.follow_logs()
        for job in Job.objects.all():
            if job.failures:
                raise RuntimeError(f"The job {job.kind} failed: {job.last_error}")
            jobs.run_job(job.pk)
