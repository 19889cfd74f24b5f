"""The SQL that writes and reads a session. Through the ORM, each would cost several times more."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from sessions_app.db.sql import execute
from sessions_app.log.chain import ENVELOPE
from sessions_app.log.event import Event
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.masking.known_secrets import AUDITED_AT
from sessions_app.models.log import JUST_NOW

COLUMNS = ("session_id", *ENVELOPE, "payload", "salt", "digest", "hash")
ROWS_IN_A_STATEMENT = 250
LEAST_ROWS_TO_COPY = 3

_NAMES = ", ".join(f'"{column}"' for column in COLUMNS)
_INSERT = f"INSERT INTO event ({_NAMES}) VALUES ({', '.join(['%s'] * len(COLUMNS))})"
_SELECT = f"SELECT {', '.join(f'event.{name}' for name in ENVELOPE)}, payload FROM event"
_HEADS = f"SELECT id, last_seq, last_timestamp, last_hash, grown, ({AUDITED_AT}) FROM session"
_MOVE_TO_NEWEST = (
    "UPDATE session SET (last_seq, last_timestamp, last_hash) = (SELECT seq, timestamp, hash"
    " FROM event WHERE session_id = session.id ORDER BY seq DESC LIMIT 1)"
)
_GROWN = f"grown = TRUE, recency = {JUST_NOW}"
"""Set only where it is not yet, since setting it again would write pages of its indexes."""
_NOT_TEXT = {
    **dict.fromkeys(("session_id", "seq", "timestamp", "occurred_at"), "bigint"),
    **dict.fromkeys(("retry_count", "tokens"), "integer"),
    **dict.fromkeys(("salt", "digest", "hash"), "bytea"),
    "version": "smallint",
}
_IN_PARTIAL_INDEXES = ("slot", "event_type")
"""SQLite compiles a query anew each time if one of these is compared with a parameter."""
_COMPARISONS = {"": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}

Row = tuple[Any, ...]
"""A value for each of `COLUMNS`."""


class Head(NamedTuple):
    seq: int
    timestamp: int
    hash: bytes
    grown: bool
    """As the session's row had it when it was locked."""
    audited_at: int | None = None
    """The time of the audit log's newest entry, which tells whether any settings have changed."""


Heads = dict[int, Head]
"""By the key of their session."""


def lock_heads(session_ids: Sequence[int]) -> Heads:
    """Lock the sessions until the transaction ends, and read their heads. SQLite locks at BEGIN."""
    db = connections["default"]
    query = _heads_query(db.vendor, len(session_ids))
    return {
        pk: Head(seq, timestamp, bytes(last_hash), grown, audited_at)
        for pk, seq, timestamp, last_hash, grown, audited_at in execute(db, query, session_ids)
    }


@lru_cache(maxsize=32)
def _heads_query(vendor: str, sessions: int) -> str:
    lock = " ORDER BY id FOR NO KEY UPDATE" if vendor == "postgresql" else ""
    return f"{_HEADS} WHERE id IN ({_marks(range(sessions))}){lock}"


def lock_head(session_id: int) -> Head:
    return lock_heads([session_id])[session_id]


def insert(session_id: int, rows: Sequence[Row], head: Head) -> None:
    """Insert one session's rows, and move its head to `head`."""
    db = connections["default"]
    grown = "" if head.grown else f", {_GROWN}"
    move = f"UPDATE session SET last_seq = %s, last_timestamp = %s, last_hash = %s{grown}"
    move, values = f"{move} WHERE id = %s", [head.seq, head.timestamp, head.hash, session_id]
    if len(rows) != 1:
        _insert_rows(db, rows)
    elif db.vendor == "postgresql":  # One statement saves a round trip.
        move, values = f"WITH inserted AS ({_INSERT}) {move}", [*rows[0], *values]
    else:
        execute(db, _INSERT, rows[0])
    execute(db, move, values)


def insert_for_each(rows: Sequence[Row], heads: Heads) -> None:
    """Insert the rows of these sessions and move their heads, in a few statements for them all."""
    if len(heads) == 1:
        [(session_id, head)] = heads.items()
        insert(session_id, rows, head)
        return
    db = connections["default"]
    _insert_rows(db, rows)
    for grown, more in ((True, ""), (False, f", {_GROWN}")):
        if ids := [pk for pk, head in heads.items() if head.grown == grown]:
            execute(db, f"{_MOVE_TO_NEWEST}{more} WHERE id IN ({_marks(ids)})", ids)


def _insert_rows(db: BaseDatabaseWrapper, rows: Sequence[Row]) -> None:
    if db.vendor == "postgresql" and len(rows) >= LEAST_ROWS_TO_COPY:
        _copy(db, rows)
        return
    in_bulk = len(rows) - len(rows) % ROWS_IN_A_STATEMENT
    for start in range(0, in_bulk, ROWS_IN_A_STATEMENT):
        _insert_at_once(db, rows[start : start + ROWS_IN_A_STATEMENT])
    for row in rows[in_bulk:]:
        execute(db, _INSERT, row)


def _marks(values: Collection[object]) -> str:
    return ", ".join(["%s"] * len(values))


def _copy(db: BaseDatabaseWrapper, rows: Sequence[Row]) -> None:
    statement = f"COPY event ({_NAMES}) FROM STDIN (FORMAT BINARY)"
    with db.cursor() as cursor, db.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types([_NOT_TEXT.get(column, "text") for column in COLUMNS])
        for row in rows:
            copy.write_row(row)


def _insert_at_once(db: BaseDatabaseWrapper, rows: Sequence[Row]) -> None:
    """Insert rows into SQLite in one statement. Binding is slow, so shared values bind once."""
    shared, varying = {}, {}
    for name, values in zip(COLUMNS, zip(*rows, strict=True), strict=True):
        if values[0] == values[-1] and values.count(values[0]) == len(rows):
            shared[name] = values[0]
        else:
            # The driver asks `bytes` for an adapter each time, but knows a `bytearray`.
            varying[name] = map(bytearray, values) if _NOT_TEXT.get(name) == "bytea" else values
    parameters = [*shared.values(), *chain.from_iterable(zip(*varying.values(), strict=True))]
    with db.wrap_database_errors:
        db.connection.execute(_bulk_statement(tuple(shared), tuple(varying)), parameters)


@lru_cache(maxsize=32)
def _bulk_statement(shared: tuple[str, ...], varying: tuple[str, ...]) -> str:
    marks = [f"?{number}" for number in range(1, len(shared) + 1)] + ["?"] * len(varying)
    rows = ", ".join([f"({', '.join(marks)})"] * ROWS_IN_A_STATEMENT)
    return f"INSERT INTO event ({', '.join(shared + varying)}) VALUES {rows}"


def write_tombstones(session_id: int, tombstones: Mapping[int, str]) -> None:
    with connections["default"].cursor() as cursor:
        cursor.executemany(
            "UPDATE event SET payload = %s, salt = %s, segment_id = NULL"
            " WHERE session_id = %s AND seq = %s",
            [(tombstone, b"", session_id, seq) for seq, tombstone in tombstones.items()],
        )


def last_seq(session_id: int) -> int:
    query = "SELECT last_seq FROM session WHERE id = %s"
    return int(execute(connections["default"], query, [session_id])[0][0])


def first_seqs(session_id: int, run_ids: Sequence[str]) -> list[int]:
    query = (
        "SELECT MIN(seq) FROM event WHERE session_id = %s"
        f" AND run_id IN ({_marks(run_ids)}) GROUP BY run_id ORDER BY run_id"
    )
    return [seq for (seq,) in execute(connections["default"], query, [session_id, *run_ids])]


def select(session_id: int, where: Mapping[str, Any], order: str = "") -> list[Event]:
    """Read the events of a session that match `where`.

    It is spelt as in the ORM: columns, with `__in`, `__notin`, `__isnull` or a comparison. Besides,
    `archived=False` picks the events that need no archive, True the others, and None both.
    """
    clauses, values = ["session_id = %s"], [session_id]
    for key, value in where.items():
        column, _, lookup = key.partition("__")
        if key == "archived":
            if value is None:
                continue
            column, lookup = "payload", "isnull"
        if column not in COLUMNS:
            raise ValueError(f"Events have no column {column!r}.")
        if lookup == "in":
            if not (choices := list(value)):
                return []
            clauses.append(f"event.{column} IN ({_marks(choices)})")
            values += choices
        elif lookup == "notin":
            clauses.append(f"event.{column} NOT IN ({_marks(value)})")
            values += value
        elif lookup == "isnull" or value is None:
            clauses.append(f"event.{column} IS {'NOT ' * (value is False)}NULL")
        elif key in _IN_PARTIAL_INDEXES and value.isascii() and value.isidentifier():
            clauses.append(f"event.{column} = '{value}'")
        else:
            clauses.append(f"event.{column} {_COMPARISONS[lookup]} %s")
            values.append(value)
    query = f"{_SELECT} WHERE {' AND '.join(clauses)} {order}"
    # `event_from`, spelt out to save a call for each row.
    return [
        Event(*row) if row[-1] is not None else ArchivedEvent.of(session_id, row)
        for row in execute(connections["default"], query, values)
    ]
