"""The periods that analytics covers, and the intervals that each is cut into. Pure."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agents_app.analytics.rollups import HOUR, MINUTE
from sessions_app.errors import Invalid

DAY = 24 * HOUR


@dataclass(frozen=True)
class Period:
    key: str
    name: str
    intervals: int
    seconds: int
    """The length of an interval, on the clock."""
    interval_name: str
    intervals_per_label: int
    refresh_seconds: int

    @property
    def span(self) -> int:
        """The seconds covered by each of the rollups that the period is made from."""
        return min(self.seconds, HOUR)

    def edges(self, now: datetime) -> list[int]:
        """Where each interval starts and the last one ends, in seconds since the epoch.

        The last one holds `now`, and the long ones follow the clock of its time zone. An edge is
        always that of a rollup, so where a zone is half an hour off, a day starts at 00:30.
        """
        steps = range(1 - self.intervals, 2)
        if self.seconds == self.span:
            return [(int(now.timestamp()) // self.span + step) * self.span for step in steps]
        hour = datetime.fromtimestamp(now.timestamp() // HOUR * HOUR, now.tzinfo)
        hours = self.seconds // HOUR
        last = datetime.combine(hour.date(), time(hour.hour // hours * hours), now.tzinfo)
        starts = (last + timedelta(hours=step * hours) for step in steps)
        return [-(-int(start.timestamp()) // HOUR) * HOUR for start in starts]


PERIODS = {
    period.key: period
    for period in (
        Period("1h", "1 hour", 60, MINUTE, "minute", 15, 5),
        Period("24h", "24 hours", 24, HOUR, "hour", 6, 5),
        Period("7d", "7 days", 28, 6 * HOUR, "6 hours", 8, 15),
        Period("30d", "30 days", 30, DAY, "day", 7, 30),
        Period("90d", "90 days", 90, DAY, "day", 21, 60),
    )
}


def find_period(key: str) -> Period:
    if key not in PERIODS:
        raise Invalid(f"There is no period {key[:20]!r}. They are {', '.join(PERIODS)}.")
    return PERIODS[key]


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name[:100])
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"{name[:100]!r} is not a time zone such as Europe/Berlin.") from None
