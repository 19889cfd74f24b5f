"""A lock on the data folder: one console runs on it, and none while its data is replaced."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from filelock import FileLock, Timeout

from sessions_app.errors import Conflict


@contextmanager
def lock_home(advice: str) -> Iterator[None]:
    """Lock the data folder, or refuse with `advice`. Most commands do not need the lock."""
    lock = FileLock(settings.HARNESS_HOME / "up.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Conflict(
            f"A console is already running on {settings.HARNESS_HOME}. {advice}",
            code="already_running",
        ) from None
    try:
        yield
    finally:
        lock.release()
