"""Turns events, runs and memories into nodes, and joins those that belong together."""

from django.urls import reverse
from django.utils.http import urlencode

from harness_site.tracing.graph import Graph, Node
from harness_site.tracing.links import Links, PlacedEvent, RunOf
from memory_app.models import Memory, Status
from sessions_app.log.forwarded import GATEWAY_REQUEST
from sessions_app.log.payloads import RunEnded
from sessions_app.log.preview import preview
from sessions_app.log.tool_errors import tool_failed
from sessions_app.templatetags.prose import one_line

TEXT_CHARS = 300
_STARTED_BY = {
    "schedule": "On schedule",
    "manual": "Started by hand",
    "retry": "A retry",
}


class Sketch:
    """Builds the graph. Each method adds a node, unless the graph has it, and returns its id."""

    def __init__(self, links: Links) -> None:
        self.graph = Graph()
        self._links = links
        self._events: dict[str, PlacedEvent] = {}

    def event(self, placed: PlacedEvent) -> str:
        if placed.id in self._events:
            return placed.id
        if placed.run:
            self.run(placed.run)
        session, event = placed.session, placed.event
        payload = event.payload if event.body else {}
        node = Node(
            placed.id,
            event.event_type,
            one_line(preview(event), TEXT_CHARS),
            event.timestamp,
            event.time,
            f"{session.get_absolute_url()}?at={event.seq}",
            session.name,
            event.seq,
            event.run_id,
            failed=bool(payload.get("is_error") or payload.get("error")) or tool_failed(event),
        )
        self.graph.add(node)
        self._events[placed.id] = placed
        return placed.id

    def run(self, run: RunOf) -> str:
        if run.id in self.graph.nodes:
            return run.id
        [first] = self._links.events_of(run, 1)
        ends = self._links.events_of(run, 1, event_type=RunEnded.event_type)
        ending = ends[0].event.body if ends else None
        words = [preview(end.event) for end in ends] or ["No end is logged yet"]
        if not ends and self._links.events_of(run, 1, event_type=GATEWAY_REQUEST):
            words = ["Through the gateway"]  # Its client never says that it has ended.
        if isinstance(ending, RunEnded) and ending.trigger in _STARTED_BY:
            words.insert(0, _STARTED_BY[ending.trigger])
        node = Node(
            run.id,
            "RUN",
            one_line(" · ".join(words), TEXT_CHARS),
            first.event.timestamp,
            first.event.time,
            f"{run.session.get_absolute_url()}?{urlencode({'run': run.run_id})}",
            run.session.name,
            first.event.seq,
            run.run_id,
            failed=isinstance(ending, RunEnded) and ending.status == "failed",
        )
        self.graph.add(node)
        return run.id

    def memory(self, memory: Memory) -> str:
        status = "" if memory.status == Status.ACTIVE else f"{memory.status.capitalize()} · "
        node = Node(
            f"memory:{memory.pk}",
            "MEMORY",
            one_line(status + memory.text, TEXT_CHARS),
            int(memory.created_at.timestamp() * 1e9),
            memory.created_at,
            reverse("memory", args=[memory.pk]),
            memory_id=memory.pk,
        )
        self.graph.add(node)
        return node.id

    def finish(self) -> Graph:
        """Tie each event to the last of its call's, or else to its cause, or else to its run.

        An event that a client posted may have only a correlation id, and follows the last with it.
        """
        drawn = sorted(self._events.values(), key=lambda placed: placed.event.timestamp)
        calls: dict[tuple[int, str], str] = {}
        earlier: dict[str, PlacedEvent] = {}
        correlated: dict[str | None, str] = {}
        for placed in drawn:
            session, event = placed.session, placed.event
            call = session.pk, str(event.payload.get("call_id", ""))
            cause = earlier.get(event.caused_by or "")
            if call in calls and event.event_type != "TOOL_CALL":
                self.graph.link(calls[call], placed.id, "follows")
            elif cause and cause.event.event_type != "MODEL_CALL":
                self.graph.link(cause.id, placed.id, "caused_by")
            elif placed.run:
                self.graph.link(placed.run.id, placed.id, "part_of")
            elif event.correlation_id and event.correlation_id in correlated:
                self.graph.link(correlated[event.correlation_id], placed.id, "follows")
            if not placed.run:
                correlated[event.correlation_id] = placed.id
            if call[1]:
                calls[call] = placed.id
            earlier[event.event_id] = placed
        return self.graph
