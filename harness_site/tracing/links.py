"""The links between events, runs and memories that the log records, within someone's reach."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from agents_app.events import Trigger
from agents_app.models import Agent
from agents_app.triggers.watch import trigger_id
from memory_app.models import Memory, Sighting, Source
from memory_app.placement.readers import runs_that_saw
from memory_app.scopes import may_see
from sessions_app.access.policy import Principal
from sessions_app.context.derive import derive_context
from sessions_app.context.projection import ContextTooLarge
from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, ModelCall
from sessions_app.log.read import events_at, read_backwards, read_events, rows_of, to_events
from sessions_app.models import EventRow, Session

INPUTS = ("USER_MSG", "FEEDBACK", "TRIGGER", "OBSERVATION", "ALERT_ACKNOWLEDGED")
"""What can be put before an agent from outside its runs."""
REACH = 1000
"""How many events may lie between an input and the step that reads it."""


@dataclass(frozen=True)
class PlacedEvent:
    session: Session
    event: Event

    @property
    def id(self) -> str:
        return f"event:{self.session.name}:{self.event.seq}"

    @property
    def run(self) -> "RunOf | None":
        return RunOf(self.session, self.event.run_id) if self.event.run_id else None


@dataclass(frozen=True)
class RunOf:
    """A run in one session. The id alone will not do, since forks and imports repeat it."""

    session: Session
    run_id: str

    @property
    def id(self) -> str:
        return f"run:{self.session.name}:{self.run_id}"


class Links:
    def __init__(self, principal: Principal) -> None:
        self.principal = principal

    def placed(self, session: Session, events: Iterable[Event]) -> list[PlacedEvent]:
        return [PlacedEvent(session, event) for event in self.principal.visible(session, events)]

    def matching(self, limit: int, **where: Any) -> list[PlacedEvent]:
        """The first such events of any session. A fork's copies would tell each story twice."""
        rows = EventRow.objects.filter(**where).exclude(origin="forked").order_by("timestamp")
        return self._at(rows, limit)

    def events_of(self, run: RunOf, limit: int, **where: Any) -> list[PlacedEvent]:
        # Unless it is ordered by run, SQLite walks the whole session instead of the runs' index.
        rows = rows_of(run.session).filter(run_id=run.run_id, **where).order_by("run_id", "seq")
        return self.placed(run.session, to_events(rows[:limit]))

    def step_that_read(self, given: PlacedEvent) -> PlacedEvent | None:
        """The first step that read an input. No correlation id says, as input may join a run."""
        session, seq = given.session, given.event.seq
        if given.event.run_id or given.event.event_type not in INPUTS:
            return None
        calls = read_events(session, seq, seq + REACH, event_type="MODEL_CALL")
        steps = (step for call in calls for step in self.placed(session, [call]))
        return next((step for step in steps if built_at(step) >= seq), None)

    def inputs_of(self, steps: list[PlacedEvent], limit: int) -> list[PlacedEvent]:
        """The newest of what these steps of one run were the first to read."""
        session, first = steps[0].session, steps[0].event.seq
        floor = max(first - REACH, 0)
        calls = read_backwards(session, first - 1, floor, page_size=8, event_type="MODEL_CALL")
        earlier = (built_at(step) for call in calls for step in self.placed(session, [call]))
        rows = rows_of(session).filter(
            seq__gt=next(filter(None, earlier), floor),
            seq__lte=built_at(steps[-1]),
            event_type__in=INPUTS,
            run_id=None,
        )
        return self.placed(session, to_events(rows.order_by("-seq")[:limit]))

    def held_by(self, step: PlacedEvent) -> tuple[list[PlacedEvent], list[Memory]]:
        """The standing orders in its context, and the memories that earlier runs left there."""
        try:
            entries = derive_context(step.session, built_at(step)).entries
        except ContextTooLarge:
            return [], []
        shown = self.placed(step.session, [entry.event for entry in entries if entry.event])
        orders = [
            each for each in shown if isinstance(each.event.body, Feedback) and each.event.slot
        ]
        earlier = [each for each in shown if each.run != step.run]
        return orders, [memory for _, memory in reversed(self.recalled_in(earlier))]

    def origin_of(self, effect: PlacedEvent) -> list[PlacedEvent]:
        """The event in another agent's session that a trigger passes on."""
        body = effect.event.body
        if not (isinstance(body, Trigger) and body.source and effect.event.caused_by):
            return []
        source = body.session or body.source
        return self.matching(1, session__name=source, event_id=effect.event.caused_by)

    def triggers_from(
        self, causes: list[PlacedEvent], limit: int
    ) -> list[tuple[PlacedEvent, PlacedEvent]]:
        """Pair each of the causes with any trigger that passed it on to another agent."""
        ids = {trigger_id(cause.session, cause.event): cause for cause in causes}
        agents = Session.objects.filter(name__in=Agent.objects.values("name"))
        found = self.matching(limit, session__in=agents, event_id__in=ids)
        pairs = ((ids[trigger.event.event_id], trigger) for trigger in found)
        return [(cause, to) for cause, to in pairs if to.event.caused_by == cause.event.event_id]

    def learned_from(self, events: list[PlacedEvent]) -> list[tuple[PlacedEvent, Memory]]:
        return self._memories(Source.objects.all(), events)

    def recalled_in(self, events: list[PlacedEvent]) -> list[tuple[PlacedEvent, Memory]]:
        return self._memories(Sighting.objects.all(), events)

    def sources_of(self, memory: Memory, limit: int) -> list[PlacedEvent]:
        return self._at(memory.sources.all(), limit)

    def readers_of(self, memory: Memory) -> Iterator[PlacedEvent]:
        """A step of each run that saw it, newest first."""
        for reader in runs_that_saw(memory):
            if not self.principal.is_confined or reader.session.agent == self.principal.agent:
                yield from self.placed(reader.session, events_at(reader.session, [reader.step_seq]))

    def may_know(self, memory: Memory) -> bool:
        return self.principal.may_read("MEMORIES_RECALLED") and may_see(self.principal, memory)

    def _memories(
        self, rows: QuerySet[Source] | QuerySet[Sighting], events: Collection[PlacedEvent]
    ) -> list[tuple[PlacedEvent, Memory]]:
        places = {(each.session.pk, each.event.seq): each for each in events}
        near = rows.filter(session__in={pk for pk, _ in places}, seq__in={seq for _, seq in places})
        return [
            (placed, row.memory)
            for row in near.select_related("memory__scope").order_by("seq", "pk")
            if (placed := places.get((row.session_id, row.seq))) and self.may_know(row.memory)
        ]

    def _at(self, rows: QuerySet[EventRow] | QuerySet[Source], limit: int) -> list[PlacedEvent]:
        """The events that the first of these rows name, of those in the principal's sessions."""
        within_reach = rows.filter(session__in=self.principal.sessions())
        places = list(within_reach.values_list("session_id", "seq")[:limit])
        found = []
        for pk, session in Session.objects.in_bulk({pk for pk, _ in places}).items():
            seqs = [seq for session_id, seq in places if session_id == pk]
            found += self.placed(session, events_at(session, seqs))
        return sorted(found, key=lambda each: each.event.timestamp)


def built_at(step: PlacedEvent) -> int:
    """The last event that an agent's step read, or 0 if this is not one that was answered."""
    body = step.event.body
    return body.built_at if isinstance(body, ModelCall) and body.is_answered_step else 0
