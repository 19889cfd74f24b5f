"""Scans every vector of a scope, from a copy in memory that holds one byte for each dimension."""

import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memory_app.models import Scope, Vector

FEWEST_PAIRS = 10
COHERENCE = (0.02, 0.06)
"""The gains in cosine from which the order of memories counts at all, and in full."""


def pack(vector: Sequence[float]) -> bytes:
    """Quantise a vector to signed bytes, scaled to fill them: only its direction matters."""
    values = np.asarray(vector, dtype=np.float32)
    return bytes(np.rint(values * (127 / (np.abs(values).max() or 1))).astype(np.int8))


def unpack(data: bytes) -> list[float]:
    return list(np.frombuffer(data, np.int8).astype(float))


class Similarities:
    """The cosine between one query and each memory of a scope that has a vector."""

    def __init__(self, table: "Table", scores: NDArray[np.float32]) -> None:
        self._table = table
        self._scores = scores
        self.count = int(np.count_nonzero(table.scales[: len(scores)]))
        self.unread = len(table.unread)

    def nearest(self, size: int) -> list[int]:
        size = min(size, len(self._scores))
        places = np.argpartition(-self._scores, max(size - 1, 0))[:size]
        return [int(self._table.ids[place]) for place in places if self._scores[place] > 0]

    def of(self, ids: Iterable[int]) -> dict[int, float]:
        places = ((each, self._table.places.get(each, len(self._scores))) for each in ids)
        return {each: float(self._scores[at]) for each, at in places if at < len(self._scores)}

    def coherence(self, ids: Iterable[int]) -> float:
        """From 0 to 1, how surely these memories belong with the ones recorded just before them.

        They do if they are nearer in meaning to their own predecessors than to one another's.
        """
        table, known = self._table, len(self._scores)
        pairs = ([table.places.get(each - back, known) for back in (0, 1)] for each in sorted(ids))
        places = np.array([pair for pair in pairs if max(pair) < known], np.int64).reshape(-1, 2)
        if len(places) < FEWEST_PAIRS:
            return 0
        own, before = (table.rows[at] * table.scales[at, None] for at in places.T)
        gain = (own * (before - np.roll(before, len(places) // 2, axis=0))).sum(axis=1).mean()
        return float(np.interp(gain, COHERENCE, (0, 1)))


class Table:
    def __init__(self, model: str, width: int) -> None:
        self.model = model
        self.width = width
        self.lock = threading.Lock()
        self.stamp = 0
        self.places: dict[int, int] = {}
        self.ids = np.zeros(0, np.int64)
        self.rows = np.zeros((0, width), np.int8)
        self.scales = np.zeros(0, np.float32)
        """One over each row's length, or zero where the memory has left or changed."""
        self.unread: set[int] = set()
        """The memories in a language that the model does not read."""

    def catch_up(self, scope: Scope) -> None:
        if scope.stamp <= self.stamp:
            return
        changed = Vector.objects.filter(scope=scope, stamp__gt=self.stamp)
        for memory_id, model, data in changed.values_list("memory_id", "model", "data").iterator():
            self.unread.discard(memory_id)
            if model == self.model and len(data) == self.width:
                self._put(memory_id, np.frombuffer(data, np.int8))
                continue
            if model == self.model and not data:
                self.unread.add(memory_id)
            if memory_id in self.places:
                self.scales[self.places[memory_id]] = 0
        self.stamp = scope.stamp

    def scan(self, query: NDArray[np.float32]) -> NDArray[np.float32]:
        count = len(self.places)
        # Unlike `@`, this neither copies the rows as floats nor starts threads.
        scores = np.einsum("ij,j->i", self.rows[:count], query, dtype=np.float32)
        return scores * self.scales[:count]

    def _put(self, memory_id: int, row: NDArray[np.int8]) -> None:
        if len(self.places) == len(self.ids):
            more = len(self.ids) // 2 + 16
            self.ids = np.pad(self.ids, (0, more))
            self.scales = np.pad(self.scales, (0, more))
            self.rows = np.pad(self.rows, ((0, more), (0, 0)))
        place = self.places.setdefault(memory_id, len(self.places))
        self.ids[place], self.rows[place] = memory_id, row
        floats = row.astype(np.float32)
        self.scales[place] = 1 / (float(floats @ floats) ** 0.5 or 1)


def similarities(scope: Scope, model: str, query: Sequence[float]) -> Similarities:
    direction = np.asarray(query, dtype=np.float32)
    direction = direction / np.float32(np.linalg.norm(direction) or 1)
    table = _table(scope.uid, model, len(direction))
    with table.lock:
        table.catch_up(scope)
        return Similarities(table, table.scan(direction))


@lru_cache(maxsize=500)
def _table(scope_uid: str, model: str, width: int) -> Table:
    return Table(model, width)
