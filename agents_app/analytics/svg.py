"""Lays a chart out for its template. Pure.

Across is in per cent and down is in pixels, so a chart fits any width and its text keeps its size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import urlencode

from agents_app.analytics.axes import COUNT, Unit, interval_name, time_labels
from agents_app.analytics.figures import Figures
from agents_app.analytics.periods import Period

HEIGHT = 132
MARK_ROW = 16
LEAST_BAR = 1.5


@dataclass(frozen=True)
class Series:
    name: str
    tone: str
    value: Callable[[Figures], float | None]
    events: str
    """The query that finds the events behind it."""
    sign: str = ""
    """If set, it is a count of things that are marked above the plot, and not plotted."""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    unit: Unit
    series: Sequence[Series]
    events: str
    empty: str
    """What to say when there is nothing to plot."""
    as_lines: bool = False
    threshold: tuple[str, float] | None = None
    wide: bool = False


class Cell(NamedTuple):
    series: Series
    text: str
    url: str


class Bar(NamedTuple):
    tone: str
    pattern: int
    x: float
    y: float
    height: float


class Point(NamedTuple):
    x: float
    y: float


class Interval(NamedTuple):
    """An interval with data in it: a link over the plot, and a row of the table."""

    name: str
    start: int
    x: float
    url: str
    cells: list[Cell]
    summary: str


@dataclass(frozen=True)
class Frame:
    """What the charts of a page share."""

    period: Period
    totals: Figures
    intervals: Sequence[Figures]
    search_url: str
    """Ends in a query, to which a time and a series' `events` are added."""

    @cached_property
    def width(self) -> float:
        return 100 / len(self.intervals)

    @cached_property
    def labels(self) -> list[tuple[float, str]]:
        return time_labels([each.since for each in self.intervals], self.period)

    @cached_property
    def places(self) -> list[tuple[str, str]]:
        """The name and the address of each interval."""
        return [
            (interval_name(i.since, i.until, self.period), self._url(i)) for i in self.intervals
        ]

    @cached_property
    def url(self) -> str:
        return self._url(self.totals)

    def across(self, intervals: float) -> float:
        return round(intervals * self.width, 2)

    def _url(self, figures: Figures) -> str:
        times = {"since": figures.since.isoformat(), "until": figures.until.isoformat()}
        return f"{self.search_url}&{urlencode(times)}"


class ChartLayout:
    height = HEIGHT

    def __init__(self, chart: Chart, frame: Frame) -> None:
        self.chart, self.frame = chart, frame
        self.values = {one: [one.value(i) for i in frame.intervals] for one in chart.series}
        self.plotted = [one for one in chart.series if not one.sign]
        self.marked = [one for one in chart.series if one.sign and any(self.values[one])]

        columns = zip(*(self.values[one] for one in self.plotted), strict=True)
        tallest = max if chart.as_lines else sum
        peaks = [tallest(value or 0 for value in column) for column in columns]
        self._steps = chart.unit.steps(max([*peaks, chart.threshold[1] if chart.threshold else 0]))

    @property
    def url(self) -> str:
        return f"{self.frame.url}&{self.chart.events}"

    @property
    def is_empty(self) -> bool:
        return not any(self._shows(one, v) for one in self.plotted for v in self.values[one])

    @property
    def top(self) -> int:
        """The room above the plot."""
        return MARK_ROW * len(self.marked) + 8

    @property
    def full_height(self) -> int:
        return self.top + HEIGHT + 22

    @property
    def grid(self) -> list[tuple[float, str]]:
        return [(self._down(value), label) for value, label in self._steps]

    @property
    def threshold(self) -> float | None:
        return self._down(self.chart.threshold[1]) if self.chart.threshold else None

    @property
    def legend(self) -> list[Cell]:
        totals = self.frame.totals
        return [self._cell(one, one.value(totals), self.frame.url) for one in self.shown]

    @property
    def shown(self) -> list[Series]:
        return [*self.plotted, *self.marked]

    @property
    def bar_width(self) -> float:
        return self.frame.across(0.74)

    @property
    def bars(self) -> list[Bar]:
        bars = []
        for index in range(len(self.frame.intervals)):
            y = float(HEIGHT)
            for pattern, one in enumerate(self.plotted):
                if value := self.values[one][index]:
                    # One failure among a thousand runs must still show.
                    height = round(max(HEIGHT - self._down(value), LEAST_BAR), 1)
                    y = round(y - height, 1)
                    bars.append(Bar(one.tone, pattern, self.frame.across(index + 0.13), y, height))
        return bars

    @property
    def lines(self) -> list[tuple[Series, list[Point], list[tuple[Point, Point]]]]:
        """Each series with its points, and the strokes between neighbours. A gap stays a gap."""
        lines = []
        for one in self.plotted:
            points = [
                None if value is None else Point(self.frame.across(n + 0.5), self._down(value))
                for n, value in enumerate(self.values[one])
            ]
            strokes = [(left, right) for left, right in pairwise(points) if left and right]
            lines.append((one, [point for point in points if point], strokes))
        return lines

    @property
    def marks(self) -> list[tuple[Cell, Point]]:
        return [
            (self._cell(one, value, url), Point(self.frame.across(n + 0.5), -8 - row * MARK_ROW))
            for row, one in enumerate(self.marked)
            for n, (value, (_, url)) in enumerate(
                zip(self.values[one], self.frame.places, strict=True)
            )
            if value
        ]

    @cached_property
    def intervals(self) -> list[Interval]:
        intervals = []
        for n, (name, url) in enumerate(self.frame.places):
            values = {one: self.values[one][n] for one in self.shown}
            if any(self._shows(one, value) for one, value in values.items()):
                cells = [self._cell(one, value, url) for one, value in values.items()]
                summary = "\n".join([name, *(f"{c.series.name}: {c.text}" for c in cells if c.url)])
                url = f"{url}&{self.chart.events}"
                start = int(self.frame.intervals[n].since.timestamp())
                intervals.append(Interval(name, start, self.frame.across(n), url, cells, summary))
        return intervals

    def _shows(self, series: Series, value: float | None) -> bool:
        """Whether to draw a value. On a line zero is a reading, but a bar of zero is nothing."""
        return value is not None if self.chart.as_lines and not series.sign else bool(value)

    def _cell(self, series: Series, value: float | None, url: str) -> Cell:
        unit = COUNT if series.sign else self.chart.unit
        text = "–" if value is None else unit.write(value)
        return Cell(series, text, f"{url}&{series.events}" if self._shows(series, value) else "")

    def _down(self, value: float) -> float:
        return round(HEIGHT * (1 - value / self._steps[-1][0]), 1)
