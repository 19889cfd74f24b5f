"""What a full or broken disk or database raises, and how to tell a person of it."""

import errno
import sqlite3

from django.db import DatabaseError

from sessions_app.errors import Unavailable

STORAGE_FAILURES = (DatabaseError, OSError, sqlite3.Error)
"""An import's scratch database is not Django's, so its errors are SQLite's own."""


def as_refusal(failure: BaseException) -> Unavailable:
    """Word a storage failure as a 503. It names no path or query, since any token may read it."""
    is_full = is_for_lack_of_room(failure)
    trouble = "disk is full" if is_full else "storage failed"
    return Unavailable(
        f"The console's {trouble}, so it could not do this. Try again later.",
        code="disk_full" if is_full else "storage_failed",
    )


def is_for_lack_of_room(failure: BaseException) -> bool:
    cause = failure.__cause__ or failure  # Django wraps the driver's error.
    return (
        getattr(failure, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(cause, "sqlstate", None) == "53100"  # PostgreSQL's disk_full
    )
