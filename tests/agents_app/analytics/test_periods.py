from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from agents_app.analytics.axes import COUNT, DOLLARS, DURATION
from agents_app.analytics.periods import PERIODS, TODAY

ZONES = ("UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns", "America/Santiago")
TIMES = ("2027-03-28T03:10", "2027-10-31T02:30", "2027-01-01T00:10", "2027-09-05T23:59")


@pytest.mark.parametrize("key", [key for key in PERIODS if key != TODAY])
def test_intervals_are_whole_rollups_and_the_last_one_holds_now(key):
    period = PERIODS[key]
    for zone in ZONES:
        for time in TIMES:
            now = datetime.fromisoformat(time).replace(tzinfo=ZoneInfo(zone))
            edges = period.edges(now)
            assert len(edges) == period.intervals + 1
            assert edges[-2] <= now.timestamp() < edges[-1]
            assert all(start < end and start % period.span == 0 for start, end in pairwise(edges))


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("time", TIMES)
def test_today_is_the_hours_of_a_day_that_holds_now(zone, time):
    now = datetime.fromisoformat(time).replace(tzinfo=ZoneInfo(zone))
    edges = PERIODS[TODAY].edges(now)
    assert edges[0] <= now.timestamp() < edges[-1]
    assert {end - start for start, end in pairwise(edges)} == {3600}
    assert 23 <= len(edges) - 1 <= 25


def test_a_day_follows_the_readers_clock_when_it_changes():
    edges = PERIODS["30d"].edges(datetime(2027, 3, 29, 12, tzinfo=ZoneInfo("Europe/Berlin")))
    assert [(end - start) // 3600 for start, end in pairwise(edges)][-3:] == [24, 23, 24]


@pytest.mark.parametrize(
    ("unit", "peak", "labels"),
    [
        (COUNT, 0, "0, 1"),
        (COUNT, 3, "0, 1, 2, 3"),
        (COUNT, 25_001, "0, 10k, 20k, 30k"),
        (COUNT, 910_000, "0, 500k, 1M"),
        (DURATION, 55_000, "0, 20 s, 40 s, 1 min"),
        (DOLLARS, 0.0003, "0, $0.0001, $0.0002, $0.0003"),
        (DURATION, 1_400, "0, 0.5 s, 1 s, 1.5 s"),
    ],
)
def test_an_axis_has_round_steps_that_reach_the_peak(unit, peak, labels):
    assert ", ".join(label for _, label in unit.steps(peak)) == labels
