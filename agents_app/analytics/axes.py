"""Where a chart's axes are marked, and how its values are written. Pure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil, floor, log10

from agents_app.analytics.periods import DAY, HOUR, Period
from sessions_app.templatetags.figures import dollars, duration

MOST_STEPS = 4


@dataclass(frozen=True)
class Unit:
    write: Callable[[float], str]
    magnitudes: tuple[tuple[float, str], ...]
    """For an axis: each size, smallest first, with the form of a multiple of it."""
    least_step: float = 1
    least_top: float = 1

    def steps(self, peak: float) -> list[tuple[float, str]]:
        """Round values from zero to the peak or just past it, each with its label."""
        peak = max(peak, self.least_top)
        size, _ = self._magnitude(peak)
        least = max(peak / MOST_STEPS, self.least_step) / size
        power = 10.0 ** floor(log10(least))
        step = size * next(n * power for n in (1, 2, 5, 10) if n * power >= least)
        count = ceil(round(peak / step, 6))
        return [(0, "0"), *((n * step, self._label(n * step, size)) for n in range(1, count + 1))]

    def _magnitude(self, value: float) -> tuple[float, str]:
        return max(
            (each for each in self.magnitudes if each[0] <= value), default=self.magnitudes[0]
        )

    def _label(self, value: float, least_size: float) -> str:
        """Write a tick in the axis's magnitude, unless it is a whole number of a larger one."""
        size, form = self._magnitude(value)
        if size < least_size or value % size:
            size, form = self._magnitude(least_size)
        return form.format(f"{value / size:g}")


COUNT = Unit("{:,.0f}".format, ((1, "{}"), (1e3, "{}k"), (1e6, "{}M"), (1e9, "{}B")))
DOLLARS = Unit(dollars, ((1, "${}"), (1e3, "${}k")), least_step=0.0001, least_top=0.0001)
PERCENT = Unit("{:.0f}%".format, ((1, "{}%"),), least_top=100)
DURATION = Unit(duration, ((1, "{} ms"), (1e3, "{} s"), (60e3, "{} min"), (3600e3, "{} h")))


def time_labels(starts: Sequence[datetime], period: Period) -> list[tuple[float, str]]:
    """Round times among the starts of the intervals, each at a per cent of the width."""
    labels = []
    for index, start in enumerate(starts):
        on_the_clock = int(start.replace(tzinfo=UTC).timestamp())
        if on_the_clock // period.seconds % period.intervals_per_label == 0:
            is_day = period.seconds > HOUR or on_the_clock % DAY == 0
            labels.append(
                (round(100 * index / len(starts), 2), _day(start) if is_day else f"{start:%H:%M}")
            )
    return labels


def interval_name(since: datetime, until: datetime, period: Period) -> str:
    if period.seconds == DAY:
        return _day(since)
    return f"{_day(since)}, {since:%H:%M}–{until:%H:%M}"


def _day(time: datetime) -> str:
    return f"{time:%b} {time.day}"
