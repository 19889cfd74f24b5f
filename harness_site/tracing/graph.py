"""A trace as a bounded graph of events, runs and memories."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

MAX_NODES = 150

Relation = Literal[
    "part_of",
    "follows",
    "caused_by",
    "woken_by",
    "read",
    "saw",
    "learned_from",
    "confirms",
    "replaces",
]
"""Said of the later node, about the earlier."""


@dataclass(frozen=True)
class Node:
    id: str
    kind: str
    """`RUN`, `MEMORY`, or an event's type."""
    text: str
    timestamp: int
    """When it was stored, which gives the order."""
    time: datetime
    url: str
    session: str = ""
    seq: int | None = None
    run_id: str | None = None
    memory_id: int | None = None
    failed: bool = False


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    relation: Relation


class Full(Exception):
    """The graph has no room for another node."""


@dataclass
class Graph:
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: dict[frozenset[str], Edge] = field(default_factory=dict)
    focus: str | None = None
    """The node that was asked about."""
    cuts: list[str] = field(default_factory=list)
    """A sentence for each thing that was left out."""

    def add(self, node: Node) -> None:
        if node.id not in self.nodes and len(self.nodes) >= MAX_NODES:
            raise Full
        self.nodes[node.id] = node

    def link(self, source: str, target: str, relation: Relation) -> None:
        """Add an edge, unless the two nodes have one already."""
        if source != target and source in self.nodes and target in self.nodes:
            self.edges.setdefault(frozenset((source, target)), Edge(source, target, relation))

    def cut(self, sentence: str) -> None:
        if sentence not in self.cuts:
            self.cuts.append(sentence)

    def in_order(self) -> list[Node]:
        """The nodes, oldest first, with a run before the event that opens it."""
        return sorted(self.nodes.values(), key=lambda node: (node.timestamp, node.kind != "RUN"))
