"""Keeps, in this process, what has been worked out from a session's events."""

import threading
from collections.abc import Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

from cachetools import TTLCache

from sessions_app.log.event import Event
from sessions_app.log.tombstones import latest_redaction
from sessions_app.models import Session

T = TypeVar("T")
KEPT_SECONDS = 20 * 60
EVENT_CHARS = 500
"""For the objects around an event's text."""


def chars_of(events: Iterable[Event]) -> int:
    """Return what events count as in a cache. An archived one is not fetched to measure it."""
    sizes = [len(event.stored) if type(event) is Event else 4 * event.tokens for event in events]
    return sum(sizes) + EVENT_CHARS * len(sizes)


class _Kept(NamedTuple):
    redaction: str
    value: object
    chars: int


class SessionCache(Generic[T]):
    """Holds values up to a total size. Only a redaction changes a stored event, and so voids them.

    A value may come from a transaction that was then rolled back. So tie it to an event by that
    event's id, and never by its `seq` alone.
    """

    def __init__(self, max_chars: int) -> None:
        self._kept: TTLCache[Hashable, _Kept] = TTLCache(
            max_chars, KEPT_SECONDS, getsizeof=lambda kept: kept.chars
        )
        self._lock = threading.Lock()

    def of(self, session: Session) -> "Shelf[T]":
        """Return the session's part. Call this before reading the events that a value is from."""
        return Shelf(self, session.pk, latest_redaction(session))


class Shelf(Generic[T]):
    def __init__(self, cache: SessionCache[T], session_id: int, redaction: str) -> None:
        self._cache, self._session_id, self._redaction = cache, session_id, redaction

    def take(self, key: Hashable = None) -> T | None:
        """Remove a value and return it, so that no other thread has it until it is put back."""
        with self._cache._lock:
            kept = self._cache._kept.pop((self._session_id, key), None)
        return kept.value if kept and kept.redaction == self._redaction else None  # type: ignore[return-value]

    def put(self, value: T, chars: int, key: Hashable = None) -> None:
        with self._cache._lock:
            if chars <= self._cache._kept.maxsize:
                self._cache._kept[self._session_id, key] = _Kept(self._redaction, value, chars)
