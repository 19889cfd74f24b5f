"""An inverted index in one table: FTS5 on SQLite, a `tsvector` with GIN on PostgreSQL.

Each term is stored behind its scope's number. A lookup therefore cannot cross into another scope,
and costs the same however much the others hold.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, Self

from django.db import connection

from sessions_app.search.terms import JOINERS, Query

ROWS_WALKED = 20_000


class IndexEntry(NamedTuple):
    key: int
    """Unique in the table, and higher for what is newer."""
    source: int
    """What the text came from. A long text has several entries."""
    terms: frozenset[str]


class Wanted(NamedTuple):
    all_of: Sequence[Collection[str]]
    """An entry holds at least one term of each of these."""
    none_of: Collection[str] = ()
    """Only beside something that is wanted: FTS5 has no query for an absence alone."""


class TextIndex(ABC):
    _key: str
    _terms_in: str
    _terms_out: str
    _matches: str
    _quote: str
    _and: str
    _or: str
    _but_not: str

    def __init__(self, table: str) -> None:
        self.table = table
        self._asked = Query((), frozenset())

    def asked(self, query: Query | None) -> Self:
        """Have each of the query's terms match its variants too, and stand for them in entries."""
        self._asked = query or self._asked
        return self

    @abstractmethod
    def create(self) -> None: ...

    def drop(self) -> None:
        _run(f"DROP TABLE IF EXISTS {self.table}")

    def add(self, scope: int, entries: Iterable[IndexEntry]) -> None:
        prefix = f" {scope}:"
        rows = [(key, source, prefix.join(["", *terms])[1:]) for key, source, terms in entries]
        with connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO {self.table} ({self._key}, source, terms)"
                f" VALUES (%s, %s, {self._terms_in})",
                rows,
            )

    def remove(self, keys: range, sources: Collection[int] | None = None) -> None:
        """Remove the entries with these keys: all of them, or those from the sources given."""
        _run(f"DELETE FROM {self.table} WHERE {self._within(keys)}{_from(sources)}")

    def remove_holding(self, scope: int, term: str, sources: Collection[int] | None) -> None:
        sql = f"DELETE FROM {self.table} WHERE {self._matches}{_from(sources)}"
        _run(sql, self._all_of(scope, [term]))

    def taken(self, keys: Iterable[int]) -> set[int]:
        rows = _run(f"SELECT {self._key} FROM {self.table} WHERE {self._key} IN ({_listed(keys)})")
        return {key for (key,) in rows}

    def counts(self, scope: int, terms: Iterable[str]) -> dict[str, int]:
        """Count the entries that contain each term. Terms that none contains are left out."""
        one = f"(SELECT count(*) FROM {self.table} WHERE {self._matches})"
        listed = list(terms)
        found: dict[str, int] = {}
        for start in range(0, len(listed), 100):
            some = listed[start : start + 100]
            queries = (self._all_of(scope, [term]) for term in some)
            [numbers] = _run(f"SELECT {', '.join([one] * len(some))}", *queries)
            found |= {term: n for term, n in zip(some, numbers, strict=True) if n}
        return found

    @abstractmethod
    def newest(self, scope: int, terms: Collection[str], limit: int) -> list[tuple[int, int]]:
        """The key and source of the newest entries that hold all of the terms."""

    def matching(
        self, scope: int, wanted: Wanted, keys: range, limit: int
    ) -> list[tuple[int, int]]:
        """The key and source of the newest entries among these keys that are wanted."""
        where, values = self._within(keys), []
        if wanted.all_of:
            where, values = f"{where} AND {self._matches}", [self._query(scope, wanted)]
        return _run(
            f"SELECT {self._key}, source FROM {self.table} WHERE {where}"
            f" ORDER BY {self._key} DESC LIMIT {limit:d}",
            *values,
        )

    def entries(self, scope: int, keys: Iterable[int]) -> list[IndexEntry]:
        rows = _run(
            f"SELECT {self._key}, source, {self._terms_out} FROM {self.table}"
            f" WHERE {self._key} IN ({_listed(keys)})"
        )
        return [
            IndexEntry(key, source, self._asked.as_asked(f" {terms}".split(f" {scope}:")[1:]))
            for key, source, terms in rows
        ]

    def _within(self, keys: range) -> str:
        return f"{self._key} >= {keys.start:d} AND {self._key} < {keys.stop:d}"

    def _all_of(self, scope: int, terms: Collection[str]) -> str:
        return self._query(scope, Wanted([self._asked.forms(term) for term in terms]))

    def _query(self, scope: int, wanted: Wanted) -> str:
        """Write the query in the database's syntax. No term has a quote or backslash to escape."""

        def any_of(terms: Collection[str]) -> str:
            return f"({self._or.join(f'{self._quote}{scope}:{t}{self._quote}' for t in terms)})"

        query = self._and.join(map(any_of, wanted.all_of))
        return f"({query}){self._but_not}{any_of(wanted.none_of)}" if wanted.none_of else query


class SqliteIndex(TextIndex):
    _key = "rowid"
    _terms_in = "%s"
    _terms_out = "terms"
    _quote, _and, _or, _but_not = '"', " AND ", " OR ", " NOT "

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


class PostgresIndex(TextIndex):
    _key = "id"
    _terms_in = "array_to_tsvector(string_to_array(%s, ' '))"
    _terms_out = "array_to_string(tsvector_to_array(terms), ' ')"
    _matches = "terms @@ %s::tsquery"
    _quote, _and, _or, _but_not = "'", " & ", " | ", " & !"

    def create(self) -> None:
        _run(
            f"CREATE TABLE {self.table}"
            " (id bigint PRIMARY KEY, source bigint NOT NULL, terms tsvector NOT NULL)"
        )
        # Every lookup reads the whole list of pending insertions, so it is kept short.
        _run(f"CREATE INDEX ON {self.table} USING gin (terms) WITH (gin_pending_list_limit = 128)")

    def newest(self, scope: int, terms: Collection[str], limit: int) -> list[tuple[int, int]]:
        return self._looked_up(self._matches, self._all_of(scope, terms), limit)

    def matching(
        self, scope: int, wanted: Wanted, keys: range, limit: int
    ) -> list[tuple[int, int]]:
        """Scan the newest rows first, then fall back on the GIN index, which has no order."""
        if not wanted.all_of:
            return super().matching(scope, wanted, keys, limit)
        query = self._query(scope, wanted)
        lately = _run(
            f"SELECT id, source FROM (SELECT * FROM {self.table} WHERE {self._within(keys)}"
            f" ORDER BY id DESC LIMIT {ROWS_WALKED}) AS latest"
            f" WHERE {self._matches} ORDER BY id DESC LIMIT {limit:d}",
            query,
        )
        if len(lately) == limit:
            return lately
        return self._looked_up(f"{self._matches} AND {self._within(keys)}", query, limit)

    def _looked_up(self, where: str, query: str, limit: int) -> list[tuple[int, int]]:
        # Unless materialised, the LIMIT tempts the planner to walk every row by key.
        return _run(
            f"WITH found AS MATERIALIZED (SELECT id, source FROM {self.table} WHERE {where})"
            f" SELECT id, source FROM found ORDER BY id DESC LIMIT {limit:d}",
            query,
        )


def text_index(table: str) -> TextIndex:
    return PostgresIndex(table) if connection.vendor == "postgresql" else SqliteIndex(table)


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(f"{number:d}" for number in numbers) or "NULL"


def _from(sources: Collection[int] | None) -> str:
    return "" if sources is None else f" AND source IN ({_listed(sources)})"


def _run(sql: str, *parameters: int | str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []
