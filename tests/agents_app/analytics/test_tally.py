from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents_app.analytics.tally import Tally, merged


@given(st.lists(st.lists(st.integers(1, 10**9), min_size=1), min_size=1), st.integers(1, 100))
def test_a_percentile_of_merged_tallies_is_within_five_per_cent(parts, percent):
    tallies = [Tally() for _ in parts]
    for tally, durations in zip(tallies, parts, strict=True):
        for milliseconds in durations:
            tally.add_duration("ms", milliseconds)

    ordered = sorted(milliseconds for durations in parts for milliseconds in durations)
    exact = ordered[ceil(len(ordered) * percent / 100) - 1]
    assert merged(tallies).percentile("ms", percent) == pytest.approx(
        exact, abs=exact * 0.045 + 0.5
    )
