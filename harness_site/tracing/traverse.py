"""Follows links outwards from what was asked about, nearest first, until the graph is full.

Causes are followed only backwards, and effects only forwards. Otherwise one shared memory would
bring in every run that ever saw it.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, Field

from harness_site.tracing.graph import MAX_NODES, Full, Graph, Relation
from harness_site.tracing.links import Links, PlacedEvent, RunOf, built_at
from harness_site.tracing.run_ids import find_run
from harness_site.tracing.sketch import Sketch
from memory_app.models import Memory
from memory_app.scopes import require_recall
from memory_app.store import find_memory
from sessions_app.access.policy import Principal
from sessions_app.errors import Invalid, NotFound
from sessions_app.log.read import get_event
from sessions_app.log.schemas import Identifier, Seq

MAX_EVENTS = 300
"""Of one run, or with one correlation id."""
MAX_BRANCHES = 10
"""The inputs of a run, the memories in its context, a memory's sources, the runs that saw one."""
MAX_READERS = 50
"""The runs that saw the memory that was asked about."""
_ROUTINE = frozenset({"MODEL_CALL", "TOOL_STARTED", "INSTRUCTIONS", "RUN_RATED", "RUN_ENDED"})
_ROUTINE |= {"GATEWAY_REQUEST", "GATEWAY_REPLY", "MEMORIES_WRITTEN"}
T = TypeVar("T")


class Start(BaseModel):
    """One of: `session` with `seq`, `run_id`, `correlation_id` or `memory`."""

    session: str | None = Field(None, max_length=128)
    seq: Seq | None = None
    run_id: Identifier | None = None
    correlation_id: Identifier | None = None
    memory: Seq | None = None


def trace(principal: Principal, start: Start) -> Graph:
    follower = _Follower(principal)
    match start.model_dump(exclude_none=True):
        case {"session": name, "seq": seq, **others} if not others:
            session = principal.session(name)
            [placed] = follower.links.placed(session, [get_event(session, seq)])
            return follower.walk(partial(follower.from_event, placed))
        case {"run_id": run_id, **others} if not others.keys() - {"session"}:
            run = find_run(follower.links, run_id, start.session)
            return follower.walk(partial(follower.from_run, run))
        case {"correlation_id": correlation_id, **others} if not others:
            if not follower.links.matching(1, correlation_id=correlation_id):
                raise NotFound(f"No event has the correlation id {correlation_id!r}.")
            return follower.walk(partial(follower.from_correlation, correlation_id))
        case {"memory": memory_id, **others} if not others:
            require_recall(principal)
            if not follower.links.may_know(memory := find_memory(memory_id)):
                raise NotFound(f"There is no memory {memory_id}.")
            return follower.walk(partial(follower.from_memory, memory))
    raise Invalid("A trace starts from one of: session with seq, run_id, correlation_id, memory.")


class _Follower:
    def __init__(self, principal: Principal) -> None:
        self.links = Links(principal)
        self.sketch = Sketch(self.links)
        self.graph = self.sketch.graph
        self._waiting: deque[Callable[[], None]] = deque()
        self._central: set[RunOf] = set()
        """The runs that were asked about, which are followed both ways."""
        self._asked: set[tuple[str, object]] = set()

    def walk(self, begin: Callable[[], None]) -> Graph:
        self._waiting.append(begin)
        try:
            while self._waiting:
                self._waiting.popleft()()
        except Full:
            self.graph.cut(f"It stops at {MAX_NODES} nodes.")
        return self.sketch.finish()

    def from_event(self, placed: PlacedEvent) -> None:
        self.graph.focus = self.sketch.event(placed)
        self._both_ways([placed])
        self._waiting.append(partial(self._effects, [placed]))
        if placed.event.correlation_id:
            self._later(self.from_correlation, placed.event.correlation_id)

    def from_run(self, run: RunOf) -> None:
        self.graph.focus = self.sketch.run(run)
        [first] = self.links.events_of(run, 1)
        self._around(run)
        if first.event.correlation_id:
            self._later(self.from_correlation, first.event.correlation_id)

    def from_correlation(self, correlation_id: str) -> None:
        found = self.links.matching(MAX_EVENTS + 1, correlation_id=correlation_id)
        shared = self._some(found, MAX_EVENTS, "Only the first {} events with this id are read.")
        for placed in shared:
            if not placed.run:
                self.sketch.event(placed)
        self._both_ways(shared)

        # A run that no model answered has read nothing, but its id still says what woke it.
        woke: dict[int, PlacedEvent] = {}
        for placed in shared:
            if not placed.run:
                woke.setdefault(placed.session.pk, placed)
            elif waker := woke.pop(placed.session.pk, None):
                self._lead_to(waker.id, placed, "woken_by")

    def from_memory(self, memory: Memory) -> None:
        self.graph.focus = self.sketch.memory(memory)
        self._sources(memory)
        self._readers(memory, MAX_READERS)
        cut = "Only {} of the memories that it replaced are shown."
        for old in self._some(
            filter(self.links.may_know, memory.superseded.all()), MAX_BRANCHES, cut
        ):
            self.graph.link(self.sketch.memory(old), self.graph.focus, "replaces")
        if (new := memory.superseded_by) and self.links.may_know(new):
            self.graph.link(self.graph.focus, self.sketch.memory(new), "replaces")

    def _both_ways(self, events: list[PlacedEvent]) -> None:
        loose = [placed for placed in events if not placed.run]
        for run in dict.fromkeys(placed.run for placed in events if placed.run):
            self._around(run)
        for placed in loose:
            self._later(self._causes, placed)
        self._waiting.append(partial(self._effects, loose))

    def _around(self, run: RunOf) -> None:
        self._central.add(run)
        # What woke it comes first, so that a long run cannot crowd that out.
        for follow in (self._inputs, self._whole, self._context):
            self._later(follow, run)

    # Backwards

    def _inputs(self, run: RunOf) -> None:
        if not (steps := self._steps(run)):
            return
        found = self.links.inputs_of(steps, MAX_BRANCHES + 1)
        for given in self._some(found, MAX_BRANCHES, "Only a run's last {} inputs are shown."):
            self._read(given, next(step for step in steps if built_at(step) >= given.event.seq))
            self._later(self._causes, given)

    def _context(self, run: RunOf) -> None:
        if not (steps := self._steps(run)):
            return
        orders, memories = self.links.held_by(steps[0])
        for order in self._some(orders, MAX_BRANCHES, "Only {} standing orders are shown."):
            self._lead_to(self.sketch.event(order), steps[0], "saw")
        latest = dict.fromkeys(memories)
        for memory in self._some(latest, MAX_BRANCHES, "Only a run's last {} memories are shown."):
            self._lead_to(self.sketch.memory(memory), steps[0], "saw")
            self._later(self._sources, memory)

    def _causes(self, placed: PlacedEvent) -> None:
        if placed.run:
            self._later(self._inputs, placed.run)
        for origin in self.links.origin_of(placed):
            self.graph.link(self.sketch.event(origin), placed.id, "caused_by")
            self._later(self._causes, origin)

    def _sources(self, memory: Memory) -> None:
        found = self.links.sources_of(memory, MAX_BRANCHES + 1)
        for source in self._some(
            found, MAX_BRANCHES, "Only a memory's first {} sources are shown."
        ):
            self._taught(source, memory)
            self._later(self._causes, source)

    # Forwards

    def _whole(self, run: RunOf) -> None:
        found = self.links.events_of(run, MAX_EVENTS + 1)
        events = self._some(found, MAX_EVENTS, "Only a run's first {} events are read.")
        self.sketch.run(run)
        for placed in _notable(events):
            self.sketch.event(placed)
        for placed, memory in self.links.recalled_in(events):
            if memory.created_at.timestamp() * 1e9 < placed.event.timestamp:
                self.graph.link(self.sketch.memory(memory), self.sketch.event(placed), "saw")
                if run in self._central:
                    self._later(self._sources, memory)
        self._waiting.append(partial(self._effects, events))

    def _effects(self, events: list[PlacedEvent]) -> None:
        for placed in events:
            if (step := self.links.step_that_read(placed)) and step.run:
                self._read(placed, step)
                self._later(self._whole, step.run)
        for cause, trigger in self.links.triggers_from(events, MAX_NODES):
            self.graph.link(self.sketch.event(cause), self.sketch.event(trigger), "caused_by")
            self._waiting.append(partial(self._effects, [trigger]))
        for source, memory in self.links.learned_from(events):
            self._taught(source, memory)
            self._later(self._readers, memory)

    def _readers(self, memory: Memory, limit: int = MAX_BRANCHES) -> None:
        cut = "Only the last {} runs that saw a memory are shown."
        for step in self._some(self.links.readers_of(memory), limit, cut):
            self._lead_to(self.sketch.memory(memory), step, "saw")

    # Edges

    def _read(self, given: PlacedEvent, step: PlacedEvent) -> None:
        shared = given.event.correlation_id
        woke = shared is not None and shared == step.event.correlation_id
        self._lead_to(self.sketch.event(given), step, "woken_by" if woke else "read")

    def _lead_to(self, source: str, step: PlacedEvent, relation: Relation) -> None:
        """Link a node to the step's run or, if it came in mid-run, to the step itself."""
        assert step.run is not None
        run = self.sketch.run(step.run)
        if self.graph.nodes[source].timestamp < self.graph.nodes[run].timestamp:
            self.graph.link(source, run, relation)
        else:
            self.graph.link(source, self.sketch.event(step), relation)

    def _taught(self, source: PlacedEvent, memory: Memory) -> None:
        event, learned = self.sketch.event(source), self.sketch.memory(memory)
        if source.event.timestamp <= self.graph.nodes[learned].timestamp:
            self.graph.link(event, learned, "learned_from")
        else:
            self.graph.link(learned, event, "confirms")

    def _steps(self, run: RunOf) -> list[PlacedEvent]:
        calls = self.links.events_of(run, MAX_EVENTS, event_type="MODEL_CALL")
        return list(filter(built_at, calls))

    def _later(self, follow: Callable[[T], None], subject: T) -> None:
        key = follow.__name__, getattr(subject, "id", subject)
        if key not in self._asked:
            self._asked.add(key)
            self._waiting.append(partial(follow, subject))

    def _some(self, found: Iterable[T], limit: int, cut: str) -> list[T]:
        taken = list(islice(found, limit + 1))
        if len(taken) > limit:
            self.graph.cut(cut.format(limit))
        return taken[:limit]


def _notable(events: list[PlacedEvent]) -> list[PlacedEvent]:
    """The events worth a node. Routine ones and verdicts are told by the run's own node."""
    verdicts = {
        placed.event.payload["call_id"]
        for placed in events
        if placed.event.event_type == "TOOL_CALL" and placed.event.payload.get("name") == "verdict"
    }
    return [
        placed
        for placed in events
        if placed.event.event_type not in _ROUTINE or _is_failed_call(placed)
        if str(placed.event.payload.get("call_id")) not in verdicts
    ]


def _is_failed_call(placed: PlacedEvent) -> bool:
    return placed.event.event_type == "MODEL_CALL" and bool(placed.event.payload.get("error"))
