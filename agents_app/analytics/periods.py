"""The periods that analytics covers, and the intervals that each is cut into. Pure."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agents_app.analytics.rollups import HOUR, MINUTE
from sessions_app.errors import Invalid

DAY = 24 * HOUR
TODAY, CUSTOM = "today", "custom"
MAX_DAYS = 366
FIRST_DAY, LAST_DAY = date(2000, 1, 1), date(2200, 1, 1)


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
    days: tuple[date, date] | None = None
    """Its first and last, unless it ends now."""

    @property
    def span(self) -> int:
        """The seconds covered by each of the rollups that the period is made from."""
        return min(self.seconds, HOUR)

    def edges(self, now: datetime) -> list[int]:
        """Where each interval starts and the last one ends, in seconds since the epoch.

        Unless the period is of whole days, the last one holds `now`. The long ones follow the
        clock of its time zone. An edge is always that of a rollup, so where a zone is half an
        hour off, a day starts at 00:30.
        """
        if self.days or self.key == TODAY:
            today = datetime.fromtimestamp(now.timestamp() // HOUR * HOUR, now.tzinfo).date()
            first, last = self.days or (today, today)
            days = (first + timedelta(days=n) for n in range((last - first).days + 2))
            starts = [first_hour_of(day, now.tzinfo) for day in days]
            return starts if self.seconds == DAY else list(range(starts[0], starts[-1] + 1, HOUR))
        steps = range(1 - self.intervals, 2)
        if self.seconds == self.span:
            return [(int(now.timestamp()) // self.span + step) * self.span for step in steps]
        hour = datetime.fromtimestamp(now.timestamp() // HOUR * HOUR, now.tzinfo)
        hours = self.seconds // HOUR
        latest = datetime.combine(hour.date(), time(hour.hour // hours * hours), now.tzinfo)
        return [_next_edge(latest + timedelta(hours=step * hours)) for step in steps]


PERIODS = {
    period.key: period
    for period in (
        Period("1h", "1 hour", 60, MINUTE, "minute", 15, 5),
        Period(TODAY, "Today", 24, HOUR, "hour", 6, 5),
        Period("24h", "24 hours", 24, HOUR, "hour", 6, 5),
        Period("7d", "7 days", 28, 6 * HOUR, "6 hours", 8, 15),
        Period("30d", "30 days", 30, DAY, "day", 7, 30),
        Period("90d", "90 days", 90, DAY, "day", 21, 60),
    )
}


def first_hour_of(day: date, zone: tzinfo | None) -> int:
    return _next_edge(datetime.combine(day, time(), zone))


def _next_edge(when: datetime) -> int:
    return -(-int(when.timestamp()) // HOUR) * HOUR


def period_between(first: date | None, last: date | None) -> Period:
    """Make the period of these days, both included."""
    if first is None or last is None:
        raise Invalid("A range needs both its first day and its last.")
    if not FIRST_DAY <= first <= last <= LAST_DAY:
        raise Invalid(f"A range runs forwards, between {FIRST_DAY} and {LAST_DAY}.")
    if (days := (last - first).days + 1) > MAX_DAYS:
        raise Invalid(f"A range may have at most {MAX_DAYS} days.")
    name = f"{first} to {last}"
    if days <= 3:
        return Period(CUSTOM, name, 24 * days, HOUR, "hour", 6 * days, 30, (first, last))
    return Period(CUSTOM, name, days, DAY, "day", -(-days // 5), 60, (first, last))


def find_period(key: str) -> Period:
    if key not in PERIODS:
        raise Invalid(f"There is no period {key[:20]!r}. They are {', '.join(PERIODS)}.")
    return PERIODS[key]


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name[:100])
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"{name[:100]!r} is not a time zone such as Europe/Berlin.") from None
