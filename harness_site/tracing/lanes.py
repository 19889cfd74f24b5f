"""Lays a graph out as a list, oldest first, with its edges running down lanes beside it. Pure."""

from collections import defaultdict
from dataclasses import dataclass, field

from harness_site.tracing.graph import Graph, Node, Relation

LANE = 13
MAX_WIDTH = 91
"""In pixels. More lanes than fit are drawn closer together, so that a phone has room for words."""


@dataclass(frozen=True)
class LaneEdge:
    x: int
    kind: str
    """That of the node which the lane comes from."""


@dataclass
class LaneRow:
    number: int
    node: Node
    ties: list[tuple[Relation, "LaneRow"]] = field(default_factory=list)
    """The earlier rows that it has an edge with."""
    x: int = 0
    passing: list[LaneEdge] = field(default_factory=list)
    """The lanes that go on to later rows."""
    joining: list[LaneEdge] = field(default_factory=list)
    continues: bool = False


@dataclass(frozen=True)
class LaneLayout:
    rows: list[LaneRow]
    width: int


def draw(graph: Graph) -> LaneLayout:
    rows = {node.id: LaneRow(number, node) for number, node in enumerate(graph.in_order(), 1)}
    last_tie: dict[int, int] = defaultdict(int)
    for edge in graph.edges.values():
        earlier, later = sorted((rows[edge.source], rows[edge.target]), key=lambda row: row.number)
        later.ties.append((edge.relation, earlier))
        last_tie[earlier.number] = max(last_tie[earlier.number], later.number)

    lanes = _lanes(list(rows.values()), last_tie)
    count = max(lanes.values(), default=0) + 1
    spacing = min(LANE, MAX_WIDTH / count)
    open_rows: list[LaneRow] = []
    for row in rows.values():
        row.x = round(LANE / 2 + spacing * lanes[row.number])
        row.ties.sort(key=lambda tie: tie[1].number)
        row.joining = [LaneEdge(earlier.x, earlier.node.kind) for _, earlier in row.ties]
        open_rows = [earlier for earlier in open_rows if last_tie[earlier.number] > row.number]
        row.passing = [LaneEdge(earlier.x, earlier.node.kind) for earlier in open_rows]
        if last_tie[row.number]:
            row.continues = True
            open_rows.append(row)
    return LaneLayout(list(rows.values()), round(LANE + 1 + spacing * (count - 1)))


def _lanes(rows: list[LaneRow], last_tie: dict[int, int]) -> dict[int, int]:
    """Give each row a lane until its last tie: one that ends at the row, or the first free."""
    lanes: dict[int, int] = {}
    busy_until: dict[int, int] = {}
    for row in rows:
        ending = [lane for lane, until in busy_until.items() if until == row.number]
        free = (lane for lane in range(len(rows)) if busy_until.get(lane, 0) < row.number)
        lanes[row.number] = lane = min(ending) if ending else next(free)
        busy_until[lane] = last_tie[row.number]
    return lanes
