"""Reads the rows of a thread: a stretch of them, a chosen few, or those that have changed.

A row is a function of the log alone, whichever page or socket asks for it, and its `version` is
the last event that it depends on. A viewer who has read up to some event therefore needs exactly
the rows of a later version, and then sees what a reload would show.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sessions_app.access.policy import Principal
from sessions_app.log.event import Event
from sessions_app.log.forwarded import asides_among
from sessions_app.log.read import (
    PAGE,
    events_at,
    events_by_id,
    events_of_runs,
    first_events_of,
    get_event,
    read_backwards,
    read_events,
)
from sessions_app.log.tail_cache import TailCache
from sessions_app.models import EventRow, Session
from sessions_app.pages.headings import IN_HEADINGS, RunHeading
from sessions_app.pages.pairing import ThreadRow, leading_up_to, paired

REACH = 200
"""How many events ahead a row looks for its result, or for the step that saw it."""
LOOK_BACK = 20
"""How many events at a time are read for a call that lies before its result's page."""
MAX_CATCH_UP = 600
"""A viewer who is further behind than this gets a gap, and then the newest page."""
ASKING = ("APPROVAL_REQUESTED", "ALERT", "WARNING", "FINDING")
CLOSING = ("APPROVAL_DECIDED", "ALERT_ACKNOWLEDGED", "FINDING_DECIDED")
"""A person's answer names the event that asked as its cause, and may come any time later."""


@dataclass(frozen=True)
class Gap:
    """Events that are not drawn until the reader asks for them."""

    after: int
    through: int

    @property
    def size(self) -> int:
        return self.through - self.after


Piece = ThreadRow | RunHeading | Gap


@dataclass(frozen=True)
class Thread:
    """A session as one person sees it once event `head` is stored."""

    principal: Principal
    session: Session
    head: int
    tail: TailCache | None = None
    """For a thread that is drawn again at each change."""

    def between(self, after: int, through: int) -> list[Piece]:
        events = self._read(after, through + REACH)
        headings = self._headings({event.run_id for event in events if event.seq <= through})
        events = [*leading_up_to(events, self._read_back(after)), *events]
        firsts = [heading.first for heading in headings]
        pieces = _in_order(headings, self._closed(self._rows(events, firsts)))
        shown = [piece for piece in pieces if after < piece.seq <= through]
        return self._placed(shown, [*firsts, *events])

    def holding(self, seqs: Sequence[int]) -> list[Piece]:
        """The rows in which these events are drawn, under the headings of their runs."""
        rows: list[ThreadRow] = []
        wanted: dict[int, Event] = {}
        near: list[Event] = []
        for after, through in _surroundings(seqs):
            events = self._read(after, through)
            wanted |= {event.seq: event for event in events if event.seq in seqs}
            rows += self._rows(events)
            near += events
        rows = [row for row in self._closed(rows) if not wanted.keys().isdisjoint(row.holds)]
        headings = self._headings({event.run_id for event in wanted.values()})

        # An answer may come long after the card that it is drawn on, and then stands alone.
        drawn = {seq for piece in _in_order(headings, rows) for seq in piece.holds}
        rows += [ThreadRow(event, seq) for seq, event in wanted.items() if seq not in drawn]
        return self._placed(_in_order(headings, rows), near)

    def changed_since(self, cursor: int, through: int) -> list[Piece]:
        """The rows up to event `through` that events after `cursor` have added or changed."""
        events = self._read(cursor - 2 * REACH, through + REACH)
        earlier = [event.run_id for event in events if event.seq <= cursor and event.run_id]
        later = [event for event in events if event.seq > cursor]
        later += self._read(through + REACH, cursor + MAX_CATCH_UP) if through < self.head else []
        runs = {*earlier[-1:], *(event.run_id for event in later)}
        rows = [row for row in self._rows(events) if row.seq > cursor - REACH]
        if through < self.head or any(event.event_type in CLOSING for event in later):
            rows += self._closed_from_afar(cursor)
        pieces = _in_order(self._headings(runs), self._closed(rows))
        changed = [piece for piece in pieces if piece.seq <= through and piece.version > cursor]
        return self._placed(changed, events)

    def _read(self, after: int, through: int) -> list[Event]:
        after, through = max(after, 0), min(through, self.head)
        if self.tail and through == self.head:
            events = list(self.tail.read_backwards(self.session, through, after, PAGE))[::-1]
        else:
            events = list(read_events(self.session, after, through))
        return self.principal.visible(self.session, events)

    def _read_back(self, through: int) -> Iterator[Event]:
        """Yield the events within reach before the one after `through`, newest first."""
        for event in read_backwards(self.session, through, max(through - REACH, 0), LOOK_BACK):
            yield from self.principal.visible(self.session, [event])

    def _rows(self, events: list[Event], firsts: Sequence[Event] = ()) -> list[ThreadRow]:
        """Pair the events. The `firsts` of their runs tell whether a client made those runs."""
        has_feedback = any(event.event_type == "FEEDBACK" for event in events)
        runs = {event.run_id for event in events} if has_feedback else set()
        asides = asides_among(self.session, runs, [*firsts, *events])
        return paired(events, self.head, REACH, asides)

    def _placed(self, pieces: list[ThreadRow | RunHeading], near: list[Event]) -> list[Piece]:
        """Tell each piece whether its run is an aside, since its heading may be on another page."""
        runs = [(p.first if isinstance(p, RunHeading) else p.event).run_id for p in pieces]
        asides = asides_among(self.session, set(runs), near)
        for piece, run_id in zip(pieces, runs, strict=True):
            piece.aside = asides.get(run_id, "")
        return [*pieces]

    def _closed(self, rows: list[ThreadRow]) -> list[ThreadRow]:
        """Give each row that asks something of a person its answer."""
        asking = {row.event.event_id: row for row in rows if row.event.event_type in ASKING}
        if asking:
            since = min(row.event.timestamp for row in asking.values())
            for answer in self._closings(since, caused_by__in=asking):
                row = asking[str(answer.caused_by)]
                row.answer, row.version = answer, answer.seq
        return rows

    def _closed_from_afar(self, cursor: int) -> list[ThreadRow]:
        """The rows out of reach of event `cursor` that have been answered since."""
        if cursor <= REACH:
            return []
        answers = self._closings(get_event(self.session, cursor).timestamp, seq__gt=cursor)
        causes = events_by_id(self.session, [str(answer.caused_by) for answer in answers])
        asked = self.principal.visible(self.session, causes.values())
        return [ThreadRow(event, event.seq) for event in asked if event.seq <= cursor - REACH]

    def _closings(self, since: int, **where: Any) -> list[Event]:
        # The session is left out of the query so that it takes the index of types, where these
        # are few, and does not walk the session.
        rows = EventRow.objects.filter(event_type__in=CLOSING, timestamp__gte=since, **where)
        places = rows.values_list("session_id", "seq")
        seqs = [seq for pk, seq in places if pk == self.session.pk and seq <= self.head]
        return self.principal.visible(self.session, events_at(self.session, seqs))

    def _headings(self, run_ids: set[str | None]) -> list[RunHeading]:
        runs = [run_id for run_id in run_ids if run_id]
        firsts = self.principal.visible(self.session, first_events_of(self.session, runs))
        headings = {first.run_id: RunHeading(first, version=first.seq) for first in firsts}

        records = events_of_runs(self.session, runs, event_type__in=IN_HEADINGS)
        for event in self.principal.visible(self.session, records):
            if event.seq <= self.head and (heading := headings.get(event.run_id)):
                heading.add(event)
        return list(headings.values())


def _surroundings(seqs: Sequence[int]) -> list[tuple[int, int]]:
    """The stretches within reach of these events, which are in order. No two overlap."""
    stretches: list[tuple[int, int]] = []
    for seq in seqs:
        touches = stretches and seq - REACH - 1 <= stretches[-1][1]
        stretches.append((stretches.pop()[0] if touches else seq - REACH - 1, seq + REACH))
    return stretches


def _in_order(headings: list[RunHeading], rows: list[ThreadRow]) -> list[ThreadRow | RunHeading]:
    pieces: list[ThreadRow | RunHeading] = [*headings, *rows]
    return sorted(pieces, key=lambda piece: piece.seq)
