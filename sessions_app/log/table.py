"""The SQL that writes and reads a session. Through the ORM, each would cost several times more."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from django.db import connections
from django.db.backends.utils import CursorWrapper

from sessions_app.log.chain import ENVELOPE
from sessions_app.log.event import Event
from sessions_app.log.segments import ArchivedEvent

COLUMNS = ("session_id", *ENVELOPE, "payload", "salt", "digest", "hash")
ROWS_IN_A_STATEMENT = 250
LEAST_ROWS_TO_COPY = 20

_NAMES = ", ".join(f'"{column}"' for column in COLUMNS)
_INSERT = f"INSERT INTO event ({_NAMES}) VALUES ({', '.join(['%s'] * len(COLUMNS))})"
_SELECT = f"SELECT {', '.join(f'event.{name}' for name in ENVELOPE)}, payload FROM event"
_NOT_TEXT = {
    **dict.fromkeys(("session_id", "seq", "timestamp", "occurred_at"), "bigint"),
    **dict.fromkeys(("retry_count", "tokens"), "integer"),
    **dict.fromkeys(("salt", "digest", "hash"), "bytea"),
    "version": "smallint",
}
_COMPARISONS = {"": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}

Row = tuple[Any, ...]
"""A value for each of `COLUMNS`."""


class Head(NamedTuple):
    seq: int
    timestamp: int
    hash: bytes


def _cursor() -> CursorWrapper:
    return connections["default"].cursor()


def lock_head(session_id: int) -> Head:
    """Hold the session until the transaction ends. On SQLite, beginning one already does."""
    with _cursor() as cursor:
        lock = " FOR NO KEY UPDATE" if cursor.db.vendor == "postgresql" else ""
        cursor.execute(
            f"SELECT last_seq, last_timestamp, last_hash FROM session WHERE id = %s{lock}",
            [session_id],
        )
        seq, timestamp, last_hash = cursor.fetchone()
    return Head(seq, timestamp, bytes(last_hash))


def insert(session_id: int, rows: Sequence[Row], head: Head) -> None:
    with _cursor() as cursor:
        if cursor.db.vendor == "postgresql" and len(rows) >= LEAST_ROWS_TO_COPY:
            _copy(cursor, rows)
        else:
            in_bulk = len(rows) - len(rows) % ROWS_IN_A_STATEMENT
            for start in range(0, in_bulk, ROWS_IN_A_STATEMENT):
                _insert_at_once(cursor, rows[start : start + ROWS_IN_A_STATEMENT])
            cursor.executemany(_INSERT, rows[in_bulk:])
        cursor.execute(
            "UPDATE session SET last_seq = %s, last_timestamp = %s, last_hash = %s, grown = TRUE"
            " WHERE id = %s",
            [*head, session_id],
        )


def _copy(cursor: CursorWrapper, rows: Sequence[Row]) -> None:
    statement = f"COPY event ({_NAMES}) FROM STDIN (FORMAT BINARY)"
    with cursor.db.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types([_NOT_TEXT.get(column, "text") for column in COLUMNS])
        for row in rows:
            copy.write_row(row)


def _insert_at_once(cursor: CursorWrapper, rows: Sequence[Row]) -> None:
    """SQLite is slower to bind a value than to store it, so what all rows share is bound once."""
    shared, varying = {}, {}
    for name, values in zip(COLUMNS, zip(*rows, strict=True), strict=True):
        if values[0] == values[-1] and values.count(values[0]) == len(rows):
            shared[name] = values[0]
        else:
            varying[name] = values
    parameters = [*shared.values(), *chain.from_iterable(zip(*varying.values(), strict=True))]
    with cursor.db.wrap_database_errors:
        cursor.db.connection.execute(_bulk_statement(tuple(shared), tuple(varying)), parameters)


@lru_cache(maxsize=32)
def _bulk_statement(shared: tuple[str, ...], varying: tuple[str, ...]) -> str:
    row = f"({', '.join('?' * len(varying))})"
    return (
        f"INSERT INTO event ({', '.join(shared + varying)}) SELECT {'?, ' * len(shared)}*"
        f" FROM (VALUES {', '.join([row] * ROWS_IN_A_STATEMENT)})"
    )


def entomb(session_id: int, tombstones: Mapping[int, str]) -> None:
    with _cursor() as cursor:
        cursor.executemany(
            "UPDATE event SET payload = %s, salt = %s, segment_id = NULL"
            " WHERE session_id = %s AND seq = %s",
            [(tombstone, b"", session_id, seq) for seq, tombstone in tombstones.items()],
        )


def last_seq(session_id: int) -> int:
    with _cursor() as cursor:
        cursor.execute("SELECT last_seq FROM session WHERE id = %s", [session_id])
        return int(cursor.fetchone()[0])


def select(session_id: int, where: Mapping[str, Any], order: str = "") -> list[Event]:
    """`where` is spelt as in the ORM: columns, with `__in`, `__notin`, `__isnull` or a comparison.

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
        elif lookup == "notin":
            clauses.append(f"event.{column} NOT IN ({', '.join(['%s'] * len(value))})")
            values += value
        elif lookup == "isnull" or value is None:
            clauses.append(f"event.{column} IS {'NOT ' * (value is False)}NULL")
        else:
            clauses.append(f"event.{column} {_COMPARISONS[lookup]} %s")
            values.append(value)
    with _cursor() as cursor:
        cursor.execute(f"{_SELECT} WHERE {' AND '.join(clauses)} {order}", values)
        # `event_from`, spelt out to save a call for each row.
        return [
            Event(*row) if row[-1] is not None else ArchivedEvent.of(session_id, row)
            for row in cursor.fetchall()
        ]
