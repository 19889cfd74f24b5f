"""The SQL that writes and reads a session. Through the ORM, each would cost several times more."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.db import connection

from sessions_app.log.chain import ENVELOPE
from sessions_app.log.event import Event
from sessions_app.log.segments import ArchivedEvent

COLUMNS = ("session_id", *ENVELOPE, "payload", "salt", "digest", "hash")
_NAMES = ", ".join(f'"{column}"' for column in COLUMNS)
_INSERT = f"INSERT INTO event ({_NAMES}) VALUES ({', '.join(['%s'] * len(COLUMNS))})"
_SELECT = f"SELECT {', '.join(f'event.{name}' for name in ENVELOPE)}, payload FROM event"
_COMPARISONS = {"": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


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


def entomb(session_id: int, tombstones: Mapping[int, str]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(
            "UPDATE event SET payload = %s, salt = %s, segment_id = NULL"
            " WHERE session_id = %s AND seq = %s",
            [(tombstone, b"", session_id, seq) for seq, tombstone in tombstones.items()],
        )


def last_seq(session_id: int) -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT last_seq FROM session WHERE id = %s", [session_id])
        return int(cursor.fetchone()[0])


def select(session_id: int, where: Mapping[str, Any], order: str = "") -> list[Event]:
    """`where` is spelt as for the ORM: columns, with `__in`, `__isnull` or a comparison.

    An archived event's `payload` is null.
    """
    clauses, values = ["session_id = %s"], [session_id]
    for key, value in where.items():
        column, _, lookup = key.partition("__")
        if column not in COLUMNS:
            raise ValueError(f"Events have no column {column!r}.")
        if lookup == "in":
            if not (choices := list(value)):
                return []
            clauses.append(f"event.{column} IN ({', '.join(['%s'] * len(choices))})")
            values += choices
        elif lookup == "isnull" or value is None:
            clauses.append(f"event.{column} IS {'NOT ' * (value is False)}NULL")
        else:
            clauses.append(f"event.{column} {_COMPARISONS[lookup]} %s")
            values.append(value)
    with connection.cursor() as cursor:
        cursor.execute(f"{_SELECT} WHERE {' AND '.join(clauses)} {order}", values)
        # `event_from`, spelt out to save a call for each row.
        return [
            Event(*row) if row[-1] is not None else ArchivedEvent.of(session_id, row)
            for row in cursor.fetchall()
        ]
