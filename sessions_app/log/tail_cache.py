"""The end of a log, kept parsed for a reader that keeps coming back to it."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from sessions_app.log.event import Event
from sessions_app.log.read import read_backwards
from sessions_app.log.session_cache import chars_of
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.models import Session


class TailCache:
    """Caches the events that were read last time, for one session, one filter and one thread."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        """Newest first, with none missing between them."""

    @property
    def chars(self) -> int:
        return chars_of(self._events)

    def read_backwards(
        self, session: Session, through: int, after: int, page_size: int, **where: Any
    ) -> Iterator[Event]:
        """Yield events newest first, from the cache unless that is far behind or out of date."""

        def read(through: int, after: int) -> Iterator[Event]:
            if through > after:
                yield from read_backwards(session, through, after, page_size, **where)

        kept, self._events = self._events, []
        while kept and kept[-1].seq <= after:
            kept.pop()

        events = read(through, after)
        if kept and kept[0].seq <= through and not is_redacted_since(session, kept[0].seq):
            newer = list(islice(read(through, kept[0].seq - 1), page_size))
            if newer and newer.pop().event_id == kept[0].event_id:
                events = chain(newer, kept, read(kept[-1].seq - 1, after))
        for event in events:
            self._events.append(event)
            yield event
