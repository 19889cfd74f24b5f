"""The SQL of an append. It goes through a cursor because the ORM would triple its cost."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db import connection

from sessions_app.log.chain import ENVELOPE

COLUMNS = ("session_id", *ENVELOPE, "payload", "salt", "digest", "hash")
_NAMES = ", ".join(f'"{column}"' for column in COLUMNS)
_INSERT = f"INSERT INTO event ({_NAMES}) VALUES ({', '.join(['%s'] * len(COLUMNS))})"


class Head(NamedTuple):
    seq: int
    timestamp: int
    hash: bytes


def lock_head(session_id: int) -> Head:
    """Hold the session until the transaction ends. On SQLite, beginning one already does."""
    lock = " FOR NO KEY UPDATE" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT last_seq, last_timestamp, last_hash FROM session WHERE id = %s{lock}",
            [session_id],
        )
        seq, timestamp, last_hash = cursor.fetchone()
    return Head(seq, timestamp, bytes(last_hash))


def insert(session_id: int, rows: Sequence[Sequence[Any]], head: Head) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(_INSERT, rows)
        cursor.execute(
            "UPDATE session SET last_seq = %s, last_timestamp = %s, last_hash = %s, grown = TRUE"
            " WHERE id = %s",
            [*head, session_id],
        )
