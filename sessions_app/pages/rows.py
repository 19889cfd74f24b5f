"""Turns a stretch of the log into the rows of a thread.

A row is a function of the log alone, whichever page or socket asks for it, and its `version` is
the last event that it depends on. A viewer who has read up to some event therefore needs exactly
the rows of a later version, and then sees what a reload would show.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Min

from sessions_app.access.policy import Principal
from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, ModelCall, RunEnded, ToolCall, ToolResult
from sessions_app.log.read import (
    events_at,
    events_by_id,
    get_event,
    read_events,
    rows_of,
    to_events,
)
from sessions_app.log.registry import Payload
from sessions_app.log.withheld import Withheld
from sessions_app.models import EventRow, Session
from sessions_app.ratings import Rating, RunRated

REACH = 200
"""How many events ahead a row looks for its result, or for the step that saw it."""
IN_HEADINGS = ("MODEL_CALL", "RUN_ENDED", "RUN_RATED")
MAX_CATCH_UP = 600
"""A viewer who is further behind than this gets a gap, and then the newest page."""
ASKING = ("APPROVAL_REQUESTED", "ALERT", "WARNING")
CLOSING = ("APPROVAL_DECIDED", "ALERT_ACKNOWLEDGED")
"""A person's answer names the event that asked as its cause, and may come any time later."""


@dataclass
class Row:
    event: Event
    version: int
    started: Event | None = None
    answer: Event | None = None
    """A call's result, a person's answer, or the model call that first read a piece of feedback."""
    out_of_reach: bool = False

    @property
    def seq(self) -> int:
        return self.event.seq

    @property
    def is_accepted_verdict(self) -> bool:
        """The run's ending spells a verdict out, so the call that gave it needs only a line."""
        call, result = self.event.body, self.answer.body if self.answer else None
        is_verdict = isinstance(call, ToolCall) and call.name == "verdict" and not self.started
        is_ours = self.answer is not None and self.answer.actor.startswith("agent:")
        return is_verdict and is_ours and isinstance(result, ToolResult) and not result.is_error

    @property
    def holds(self) -> list[int]:
        """The events that are drawn here, and nowhere else."""
        parts = [self.started, self.answer] if isinstance(self.event.body, ToolCall) else []
        if self.answer and _only_decides(self.answer):
            parts = [self.answer]
        return [event.seq for event in (self.event, *parts) if event]


@dataclass
class RunHeading:
    first: Event
    calls: list[ModelCall] = field(default_factory=list)
    ended: Event | None = None
    ratings: list[Event] = field(default_factory=list)
    version: int = 0

    @property
    def seq(self) -> int:
        return self.first.seq

    @property
    def holds(self) -> list[int]:
        end = [self.ended] if self.ended and _only_ends_a_run(self.ended) else []
        return [event.seq for event in (*end, *self.ratings)]

    @property
    def rating(self) -> Rating | None:
        return self.ratings[-1].as_a(RunRated).rating if self.ratings else None

    @property
    def is_ours(self) -> bool:
        """Whether this console runs it, and will therefore log its end."""
        return self.first.origin == "live" and not self.first.actor.startswith("token:")

    @property
    def steps(self) -> int:
        return sum(call.is_answered_step for call in self.calls)

    @property
    def tokens(self) -> int:
        answered = (call for call in self.calls if not call.error)
        return sum(c.usage.input + c.usage.output if c.usage else c.estimate for c in answered)

    @property
    def estimated(self) -> bool:
        return any(call.usage is None and not call.error for call in self.calls)

    @property
    def cost(self) -> float:
        return sum(call.cost or 0 for call in self.calls)

    @property
    def milliseconds(self) -> float:
        return (self.ended.time - self.first.time).total_seconds() * 1000 if self.ended else 0


@dataclass(frozen=True)
class Gap:
    """Events that are not drawn until the reader asks for them."""

    after: int
    through: int

    @property
    def size(self) -> int:
        return self.through - self.after


Piece = Row | RunHeading | Gap


@dataclass(frozen=True)
class Thread:
    """A session as one person sees it once event `head` is stored."""

    principal: Principal
    session: Session
    head: int

    def between(self, after: int, through: int) -> list[Piece]:
        events = self._read(after - REACH, through + REACH)
        runs = {event.run_id for event in events if after < event.seq <= through}
        pieces = _in_order(self._headings(runs), self._closed(_rows(events, self.head)))
        return [piece for piece in pieces if after < piece.seq <= through]

    def holding(self, seqs: Sequence[int]) -> list[Piece]:
        """The rows in which these events are drawn, under the headings of their runs."""
        rows: list[Row] = []
        wanted: dict[int, Event] = {}
        for after, through in _surroundings(seqs):
            events = self._read(after, through)
            wanted |= {event.seq: event for event in events if event.seq in seqs}
            rows += _rows(events, self.head)
        rows = [row for row in self._closed(rows) if not wanted.keys().isdisjoint(row.holds)]
        headings = self._headings({event.run_id for event in wanted.values()})

        # An answer may come long after the card that it is drawn on, and then stands alone.
        held = {seq for piece in _in_order(headings, rows) for seq in piece.holds}
        rows += [Row(event, seq) for seq, event in wanted.items() if seq not in held]
        return [*_in_order(headings, rows)]

    def changed_since(self, cursor: int, through: int) -> list[Piece]:
        """The rows up to event `through` that events after `cursor` have added or changed."""
        events = self._read(cursor - 2 * REACH, through + REACH)
        earlier = [event.run_id for event in events if event.seq <= cursor and event.run_id]
        later = [event for event in events if event.seq > cursor]
        later += self._read(through + REACH, cursor + MAX_CATCH_UP) if through < self.head else []
        runs = {*earlier[-1:], *(event.run_id for event in later)}
        rows = [row for row in _rows(events, self.head) if row.seq > cursor - REACH]
        if through < self.head or any(event.event_type in CLOSING for event in later):
            rows += self._closed_from_afar(cursor)
        pieces = _in_order(self._headings(runs), self._closed(rows))
        return [piece for piece in pieces if piece.seq <= through and piece.version > cursor]

    def _read(self, after: int, through: int) -> list[Event]:
        events = read_events(self.session, max(after, 0), min(through, self.head))
        return self.principal.visible(self.session, events)

    def _closed(self, rows: list[Row]) -> list[Row]:
        """Give each row that asks something of a person its answer."""
        asking = {row.event.event_id: row for row in rows if row.event.event_type in ASKING}
        if asking:
            since = min(row.event.timestamp for row in asking.values())
            for answer in self._closings(since, caused_by__in=asking):
                row = asking[str(answer.caused_by)]
                row.answer, row.version = answer, answer.seq
        return rows

    def _closed_from_afar(self, cursor: int) -> list[Row]:
        """The rows out of reach of event `cursor` that have been answered since."""
        if cursor <= REACH:
            return []
        answers = self._closings(get_event(self.session, cursor).timestamp, seq__gt=cursor)
        causes = events_by_id(self.session, [str(answer.caused_by) for answer in answers])
        asked = self.principal.visible(self.session, causes.values())
        return [Row(event, event.seq) for event in asked if event.seq <= cursor - REACH]

    def _closings(self, since: int, **where: Any) -> list[Event]:
        # The session is left out of the query so that it takes the index of types, where these
        # are few, and does not walk the session.
        rows = EventRow.objects.filter(event_type__in=CLOSING, timestamp__gte=since, **where)
        places = rows.values_list("session_id", "seq")
        seqs = [seq for pk, seq in places if pk == self.session.pk and seq <= self.head]
        return self.principal.visible(self.session, events_at(self.session, seqs))

    def _headings(self, run_ids: set[str | None]) -> list[RunHeading]:
        # Unless it is ordered by run, SQLite walks the whole session instead of the runs' index.
        rows = rows_of(self.session).filter(run_id__in=run_ids - {None}).order_by("run_id")
        starts = rows.values("run_id").annotate(first=Min("seq")).values_list("first", flat=True)
        firsts = self.principal.visible(self.session, events_at(self.session, list(starts)))
        headings = {first.run_id: RunHeading(first, version=first.seq) for first in firsts}

        records = rows.filter(event_type__in=IN_HEADINGS).order_by("run_id", "seq")
        for event in self.principal.visible(self.session, to_events(records)):
            if event.seq <= self.head and (heading := headings.get(event.run_id)):
                heading.version = event.seq
                if isinstance(event.body, ModelCall):
                    heading.calls.append(event.body)
                elif _is_a(event, RunEnded):
                    heading.ended = event
                elif _rates_a_run(event):
                    heading.ratings.append(event)
        return list(headings.values())


def _surroundings(seqs: Sequence[int]) -> list[tuple[int, int]]:
    """The stretches within reach of these events, which are in order. No two overlap."""
    stretches: list[tuple[int, int]] = []
    for seq in seqs:
        touches = stretches and seq - REACH - 1 <= stretches[-1][1]
        stretches.append((stretches.pop()[0] if touches else seq - REACH - 1, seq + REACH))
    return stretches


def _in_order(headings: list[RunHeading], rows: list[Row]) -> list[Row | RunHeading]:
    pieces: list[Row | RunHeading] = [*headings, *rows]
    return sorted(pieces, key=lambda piece: piece.seq)


def _rows(events: Sequence[Event], head: int) -> list[Row]:
    rows: list[Row] = []
    unseen: list[Row] = []
    awaited: dict[str, list[Row]] = {}
    batch_start = 0

    for event in events:
        body, row = event.body, Row(event, version=event.seq)
        if isinstance(body, ToolCall):
            # Ids are reused in the wild. A result answers the latest batch that used its id.
            twins = [call for call in awaited.get(body.call_id, []) if call.seq > batch_start]
            awaited[body.call_id] = [*twins, row]
        else:
            batch_start = event.seq

        if _is_a(event, ToolResult) and (call := _call_for(event, awaited)):
            awaited[event.payload["call_id"]].remove(call)
            call.answer, call.version = event, event.seq
        elif event.event_type == "TOOL_STARTED" and (call := _call_for(event, awaited)):
            call.started, call.version = event, event.seq
        elif not (_only_ends_a_run(event) or _only_decides(event) or _rates_a_run(event)):
            rows.append(row)

        if isinstance(body, Feedback):
            unseen.append(row)
        elif isinstance(body, ModelCall) and body.is_answered_step:
            for feedback in unseen:
                if event.seq - REACH <= feedback.seq <= body.built_at:
                    feedback.answer, feedback.version = event, event.seq
            unseen = [feedback for feedback in unseen if feedback.seq > body.built_at]

    for row in rows:
        waits = isinstance(row.event.body, ToolCall | Feedback) and row.answer is None
        if waits and head >= row.seq + REACH:
            row.out_of_reach, row.version = True, row.seq + REACH
    return rows


def _is_a(event: Event, kind: type[Payload]) -> bool:
    """Even a placeholder says that a call was answered, or that a run has ended."""
    if isinstance(event, Withheld):
        return event.event_type == kind.event_type
    return isinstance(event.body, kind)


def _only_ends_a_run(event: Event) -> bool:
    """Whether the run's heading says all that the event does."""
    body = event.body
    if not (isinstance(body, RunEnded) and event.run_id):
        return False
    return not (body.error or body.verdict or body.flag)


def _rates_a_run(event: Event) -> bool:
    return isinstance(event.body, RunRated) and bool(event.run_id)


def _only_decides(event: Event) -> bool:
    """Whether the request's card says it all. Settling an old call is news in its own place."""
    return event.event_type == "APPROVAL_DECIDED" and bool(event.run_id and event.caused_by)


def _call_for(event: Event, awaited: dict[str, list[Row]]) -> Row | None:
    calls = awaited.get(str(event.payload.get("call_id")), [])
    return next((call for call in calls if event.seq - call.seq <= REACH), None)
