"""The route that serves a trace."""

from dataclasses import asdict

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from harness_site.tracing.graph import Edge
from harness_site.tracing.traverse import Start, trace
from sessions_app.access.policy import principal_of

router = Router(tags=["search"])


class TraceNode(BaseModel):
    id: str
    kind: str = Field(description="`RUN`, `MEMORY`, or an event's type.")
    text: str
    timestamp: str = Field(description="Nanoseconds since the epoch.")
    url: str = Field(description="The path of its page.")
    session: str
    seq: int | None = Field(description="Of the event, or of a run's first.")
    run_id: str | None
    memory_id: int | None
    failed: bool


class Trace(BaseModel):
    nodes: list[TraceNode] = Field(description="Oldest first.")
    edges: list[Edge]
    focus: str | None = Field(description="The node that was asked about.")
    cuts: list[str] = Field(description="What was left out. Empty when the trace is whole.")


@router.get("/trace", response=Trace)
def get_trace(request: HttpRequest, start: Query[Start]) -> Trace:
    """What led to an event, a run, a correlation id or a memory, and what came of it."""
    graph = trace(principal_of(request), start)
    nodes = [
        TraceNode(**asdict(node) | {"timestamp": str(node.timestamp)}) for node in graph.in_order()
    ]
    return Trace(nodes=nodes, edges=list(graph.edges.values()), focus=graph.focus, cuts=graph.cuts)
