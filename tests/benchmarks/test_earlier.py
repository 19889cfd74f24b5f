"""How a benchmark's rows are set beside those of an earlier commit."""

from benchmarks.earlier import compared


def test_rows_are_paired_whatever_their_sizes_and_compared_by_their_medians():
    then = {
        "CPU per step, at 18,140 tokens": ["50 ms", "90 ms", "60 ms"],
        "Append, 1 writer": ["10,000 events/s, 0.4x a bare insert"],
        "Append, 2 writers": ["20,000 events/s"],
    }
    now = {
        "CPU per step, at 17,900 tokens": ["30 ms"],
        "Append, 2 writers, 100 sessions": ["50,000 events/s"],
        "First byte": ["4.5 ms"],
        "PostgreSQL": ["not measured"],
    }

    assert compared(now, then, "v1") == {
        "CPU per step, at 17,900 tokens": "30 ms, 0.50x the 60 of v1",
        "Append, 2 writers, 100 sessions": "50,000 events/s, 2.50x the 20,000 of v1",
        "First byte": "4.5 ms",
    }
