from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from harness_site.tracing.graph import Graph, Node
from harness_site.tracing.lanes import draw

NUMBER = st.integers(0, 11)


@settings(max_examples=60)
@given(st.lists(st.tuples(NUMBER, NUMBER), max_size=20))
def test_every_edge_is_an_unbroken_line_that_runs_through_no_other_node(pairs):
    graph = Graph()
    for number in range(12):
        graph.add(Node(str(number), "USER_MSG", "", number, datetime.now(UTC), "/"))
    for source, target in pairs:
        graph.link(str(source), str(target), "caused_by")
    drawing = draw(graph)

    assert sum(len(row.ties) for row in drawing.rows) == len(graph.edges)
    for row in drawing.rows:
        assert row.x < drawing.width and row.x not in [line.x for line in row.passing]
        for _, earlier in row.ties:
            assert earlier.continues and earlier.x in [line.x for line in row.joining]
            for between in drawing.rows[earlier.number : row.number - 1]:
                assert earlier.x in [line.x for line in between.passing]
