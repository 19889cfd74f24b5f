"""Events named by their place, across sessions, and the words that they hold."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice
from typing import Any, NamedTuple

import orjson

from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Damaged
from sessions_app.log.read import events_at
from sessions_app.log.tombstones import tombstone
from sessions_app.models import Session

BATCH = 500


class Place(NamedTuple):
    session_id: int
    seq: int


def by_session(places: Iterable[Place]) -> Iterator[tuple[Session, list[int]]]:
    for session_id, group in groupby(sorted(places), key=lambda place: place.session_id):
        yield Session.objects.get(pk=session_id), [place.seq for place in group]


def in_batches(session: Session, seqs: Iterable[int]) -> Iterator[list[Event]]:
    rest = iter(seqs)
    while batch := list(islice(rest, BATCH)):
        yield events_at(session, batch)


def events_in(places: Iterable[Place]) -> Iterator[tuple[Session, list[Event]]]:
    for session, seqs in by_session(places):
        for events in in_batches(session, seqs):
            yield session, events


def words_of(event: Event) -> list[str]:
    """The values that redacting the event would erase."""
    kept = set(_values(orjson.loads(tombstone(event))))
    with suppress(Damaged):
        event = blobs.whole(event)
    return [value for value in _values(event.payload) if value not in kept]


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values(item)
    elif data is not None and not isinstance(data, bool):
        yield str(data)
