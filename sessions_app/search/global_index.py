"""The index of every event of every session, in the order in which they were stored.

An entry's key is its event's timestamp, so the newest matches are read first and a span of time
is a span of keys. Its terms are the event's labels and words.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sessions_app.log.event import Event
from sessions_app.models import Session
from sessions_app.search.index import IndexEntry, TextIndex, Wanted, text_index
from sessions_app.search.labels import label

ALL_TIME = range(2**63 - 1)
_SCOPE = 0
_PAGE = 128


class IndexedEvent(NamedTuple):
    key: int
    session_id: int
    seq: int


def global_index() -> TextIndex:
    return text_index("search_event")


def entry_for(session: Session, event: Event, terms: frozenset[str], nth: int = 0) -> IndexEntry:
    """Make an event's index entry. A long event has several, of which this is the `nth`."""
    return IndexEntry(event.timestamp + nth, session.pk << 32 | event.seq, terms)


def add(entries: Sequence[IndexEntry]) -> None:
    """Add entries to the index. One whose timestamp is taken gets the next free key."""
    index, keys = global_index(), _ascending(entry.key for entry in entries)
    while keys and (taken := index.taken(keys)):
        keys = _ascending(key + (key in taken) for key in keys)
    index.add(_SCOPE, (entry._replace(key=key) for entry, key in zip(entries, keys, strict=True)))


def remove(session: Session, seqs: Collection[int] | None = None) -> None:
    sources = None if seqs is None else [session.pk << 32 | seq for seq in seqs]
    global_index().remove_holding(_SCOPE, label("session", session.pk), sources)


def newest(wanted: Wanted, keys: range) -> Iterator[IndexedEvent]:
    """Yield each matching event once, newest first, reading only as far as the caller iterates."""
    seen = set()
    while True:
        page = global_index().matching(_SCOPE, wanted, keys, _PAGE)
        for key, source in page:
            if source not in seen:
                seen.add(source)
                yield IndexedEvent(key, *divmod(source, 1 << 32))
        if len(page) < _PAGE:
            return
        keys = range(keys.start, page[-1][0])


def _ascending(keys: Iterable[int]) -> list[int]:
    raised: list[int] = []
    for key in keys:
        raised.append(max(key, raised[-1] + 1) if raised else key)
    return raised
