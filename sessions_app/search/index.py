"""An inverted index in one table: FTS5 on SQLite, a `tsvector` with GIN on PostgreSQL.

Each term is stored behind its scope's number. A lookup therefore cannot cross into another scope,
and costs the same however much the others hold.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from django.db import connection

from sessions_app.search.terms import JOINERS


class Entry(NamedTuple):
    key: int
    """Unique in the table, and higher for what is newer."""
    source: int
    """What the text came from. A long text has several entries."""
    terms: frozenset[str]


class TextIndex(ABC):
    _key: str
    _terms_in: str
    _terms_out: str
    _matches: str

    def __init__(self, table: str) -> None:
        self.table = table

    @abstractmethod
    def create(self) -> None: ...

    def drop(self) -> None:
        _run(f"DROP TABLE IF EXISTS {self.table}")

    def add(self, scope: int, entries: Iterable[Entry]) -> None:
        rows = [
            (key, source, " ".join(f"{scope}:{term}" for term in terms))
            for key, source, terms in entries
        ]
        with connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO {self.table} ({self._key}, source, terms)"
                f" VALUES (%s, %s, {self._terms_in})",
                rows,
            )

    def remove(self, keys: range, sources: Collection[int] | None = None) -> None:
        """Remove the entries with these keys: all of them, or those from the sources given."""
        where = f"{self._key} >= {keys.start:d} AND {self._key} < {keys.stop:d}"
        if sources is not None:
            where += f" AND source IN ({', '.join(f'{source:d}' for source in sources) or 'NULL'})"
        _run(f"DELETE FROM {self.table} WHERE {where}")

    def count(self, scope: int, term: str) -> int:
        sql = f"SELECT count(*) FROM {self.table} WHERE {self._matches}"
        return int(_run(sql, self._all_of(scope, [term]))[0][0])

    @abstractmethod
    def newest(self, scope: int, terms: Collection[str], limit: int) -> list[tuple[int, int]]:
        """The key and source of the newest entries that hold all of the terms."""

    def entries(self, scope: int, keys: Iterable[int]) -> list[Entry]:
        listed = ", ".join(f"{key:d}" for key in keys) or "NULL"
        rows = _run(
            f"SELECT {self._key}, source, {self._terms_out} FROM {self.table}"
            f" WHERE {self._key} IN ({listed})"
        )
        return [
            Entry(key, source, frozenset(f" {terms}".split(f" {scope}:")[1:]))
            for key, source, terms in rows
        ]

    @abstractmethod
    def _all_of(self, scope: int, terms: Collection[str]) -> str:
        """The database's own query. Terms hold no quotes or backslashes, so need no escaping."""


class SqliteIndex(TextIndex):
    _key = "rowid"
    _terms_in = "%s"
    _terms_out = "terms"

    def __init__(self, table: str) -> None:
        super().__init__(table)
        self._matches = f"{table} MATCH %s"

    def create(self) -> None:
        _run(
            f"CREATE VIRTUAL TABLE {self.table} USING fts5(terms, source UNINDEXED,"
            f" detail=none, columnsize=0, tokenize=\"ascii tokenchars '{JOINERS}'\")"
        )

    def newest(self, scope: int, terms: Collection[str], limit: int) -> list[tuple[int, int]]:
        return _run(
            f"SELECT rowid, source FROM {self.table} WHERE {self._matches}"
            " ORDER BY rowid DESC LIMIT %s",
            self._all_of(scope, terms),
            limit,
        )

    def _all_of(self, scope: int, terms: Collection[str]) -> str:
        return " AND ".join(f'"{scope}:{term}"' for term in terms)


class PostgresIndex(TextIndex):
    _key = "id"
    _terms_in = "array_to_tsvector(string_to_array(%s, ' '))"
    _terms_out = "array_to_string(tsvector_to_array(terms), ' ')"
    _matches = "terms @@ %s::tsquery"

    def create(self) -> None:
        _run(
            f"CREATE TABLE {self.table}"
            " (id bigint PRIMARY KEY, source bigint NOT NULL, terms tsvector NOT NULL)"
        )
        # Every lookup reads the whole list of pending insertions, so it is kept short.
        _run(f"CREATE INDEX ON {self.table} USING gin (terms) WITH (gin_pending_list_limit = 128)")

    def newest(self, scope: int, terms: Collection[str], limit: int) -> list[tuple[int, int]]:
        # Unless materialised, the LIMIT tempts the planner to walk every scope's rows by key.
        return _run(
            f"WITH found AS MATERIALIZED (SELECT id, source FROM {self.table}"
            f" WHERE {self._matches}) SELECT id, source FROM found ORDER BY id DESC LIMIT %s",
            self._all_of(scope, terms),
            limit,
        )

    def _all_of(self, scope: int, terms: Collection[str]) -> str:
        return " & ".join(f"'{scope}:{term}'" for term in terms)


def text_index(table: str) -> TextIndex:
    return PostgresIndex(table) if connection.vendor == "postgresql" else SqliteIndex(table)


def _run(sql: str, *parameters: int | str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []
