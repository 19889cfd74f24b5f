"""Numbers that can be merged, so that minutes add up to hours, and agents to all of them. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import ceil, log2

PEAK = "peak"
"""The one metric whose values merge by their maximum."""
BUCKETS_PER_DOUBLING = 8
"""A duration is then known to within 5%."""


@dataclass(slots=True)
class Tally:
    values: dict[str, dict[str, float]] = field(default_factory=dict)
    """By metric, and then by label."""

    def __getitem__(self, metric: str) -> Mapping[str, float]:
        return self.values.get(metric, {})

    def count(self, metric: str, label: str | None = None) -> int:
        """A metric's total under one label, or under all."""
        return round(sum(self[metric].values()) if label is None else self[metric].get(label, 0))

    def add(self, metric: str, label: str, amount: float = 1) -> None:
        self._absorb(metric, {label: amount})

    def add_duration(self, metric: str, milliseconds: float) -> None:
        """Count a duration in a histogram bucket. Buckets can be merged, unlike percentiles."""
        self.add(metric, str(round(log2(max(milliseconds, 1)) * BUCKETS_PER_DOUBLING)))

    def percentile(self, metric: str, percent: int) -> int | None:
        """The duration in milliseconds that this share of the durations did not exceed."""
        rank = ceil(self.count(metric) * percent / 100)
        for bucket in sorted(self[metric], key=int):
            rank -= self.count(metric, bucket)
            if rank <= 0:
                return round(2 ** (int(bucket) / BUCKETS_PER_DOUBLING))
        return None

    def merge(self, other: "Tally") -> None:
        for metric, amounts in other.values.items():
            self._absorb(metric, amounts)

    def _absorb(self, metric: str, amounts: Mapping[str, float]) -> None:
        own = self.values.setdefault(metric, {})
        for label, amount in amounts.items():
            before = own.get(label, 0)
            own[label] = max(before, amount) if metric == PEAK else before + amount


def merged(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.merge(tally)
    return total
