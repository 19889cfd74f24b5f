"""The end of a log, kept parsed for a reader that keeps coming back to it."""

from collections.abc import Iterator
from itertools import chain, takewhile
from typing import Any

from sessions_app.log.event import Event
from sessions_app.log.read import read_backwards
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.models import Session


class TailCache:
    """Caches the events that were read last time, for one session, one filter and one thread."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        """Newest first, with none missing between them."""

    def read_backwards(
        self, session: Session, through: int, after: int, page_size: int, **where: Any
    ) -> Iterator[Event]:
        """Yield events newest first, from the cache unless a redaction has been logged since."""

        def from_the_log(through: int, after: int) -> Iterator[Event]:
            if through > after:
                yield from read_backwards(session, through, after, page_size, **where)

        kept = list(takewhile(lambda event: event.seq > after, self._events))
        if kept and kept[0].seq <= through and not is_redacted_since(session, kept[0].seq):
            newer, older = from_the_log(through, kept[0].seq), from_the_log(kept[-1].seq - 1, after)
            events: Iterator[Event] = chain(newer, kept, older)
        else:
            events = from_the_log(through, after)
        self._events = read = []
        for event in events:
            read.append(event)
            yield event
