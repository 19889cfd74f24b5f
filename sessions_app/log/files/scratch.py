"""Where an import keeps what it has read but not yet stored, so that its memory stays flat."""

import itertools
import pickle
import sqlite3
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Scratch:
    """A private SQLite database, which spills to a nameless file and ends with `close`."""

    def __init__(self) -> None:
        self.database = sqlite3.connect("")
        self.database.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE item (spool INTEGER, content BLOB);
            CREATE INDEX item_spool ON item (spool);
            CREATE TABLE tally (key TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID;
            CREATE TABLE entry (spool INTEGER, key TEXT, content BLOB, PRIMARY KEY (spool, key));
            """
        )
        self.spool_numbers = itertools.count()

    def count(self, key: str) -> int:
        """How many times `key` has now been counted."""
        upsert = "INSERT INTO tally VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
        [(times,)] = self.database.execute(f"{upsert} RETURNING times", [key])
        return int(times)

    def discard_before(self, number: int) -> None:
        """Empty the spools and lookups that were made before the one with this number."""
        self.database.execute("DELETE FROM item WHERE spool < ?", [number])
        self.database.execute("DELETE FROM entry WHERE spool < ?", [number])

    def close(self) -> None:
        self.database.close()


class Spool(Generic[T]):
    """A list on disk, to be appended to and read in order."""

    def __init__(self, scratch: Scratch) -> None:
        self._database = scratch.database
        self.number = next(scratch.spool_numbers)
        self._length = 0

    def append(self, item: T) -> None:
        self._database.execute("INSERT INTO item VALUES (?, ?)", [self.number, pickle.dumps(item)])
        self._length += 1

    def discard(self) -> None:
        self._database.execute("DELETE FROM item WHERE spool = ?", [self.number])

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        query = "SELECT content FROM item WHERE spool = ? ORDER BY rowid"
        for (content,) in self._database.execute(query, [self.number]):
            yield pickle.loads(content)


class Lookup(Generic[T]):
    """A dictionary on disk."""

    def __init__(self, scratch: Scratch) -> None:
        self._database = scratch.database
        self._number = next(scratch.spool_numbers)

    def put(self, key: str, value: T) -> None:
        row = [self._number, key, pickle.dumps(value)]
        self._database.execute("INSERT OR REPLACE INTO entry VALUES (?, ?, ?)", row)

    def get(self, key: str) -> T | None:
        query = "SELECT content FROM entry WHERE spool = ? AND key = ?"
        row = self._database.execute(query, [self._number, key]).fetchone()
        return pickle.loads(row[0]) if row else None
