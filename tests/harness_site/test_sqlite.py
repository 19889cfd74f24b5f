from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import IntegrityError, connection, transaction
from django.db.models import F

from sessions_app.models import Job


@pytest.fixture(autouse=True)
def on_sqlite(db):
    if connection.vendor != "sqlite":
        pytest.skip("This is about SQLite.")


def fail_once_more(_=None):
    """SQLite is told never to wait, so this succeeds only if the process keeps its own queue."""
    try:
        connection.cursor().execute("PRAGMA busy_timeout = 0")
        with transaction.atomic():
            job = Job.objects.get()
            Job.objects.update(failures=job.failures + 1)
        Job.objects.update(generation=F("generation") + 1)
    finally:
        connection.close()


def test_threads_write_in_turn_without_polling_the_file():
    Job.objects.create(kind="count", subject="")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(fail_once_more, range(64)))

    assert Job.objects.values_list("failures", "generation").get() == (64, 64)


@pytest.mark.parametrize("mishap", ["statement", "rollback", "close"])
def test_a_write_that_goes_wrong_passes_the_turn_on(mishap):
    Job.objects.create(kind="count", subject="")
    with suppress(IntegrityError):
        if mishap == "statement":
            Job.objects.create(kind="count", subject="")
        with transaction.atomic():
            if mishap == "rollback":
                raise IntegrityError
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(fail_once_more).result(timeout=30)

    assert Job.objects.get().failures == 1
