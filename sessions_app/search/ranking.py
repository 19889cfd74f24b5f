"""Orders passages: exact identifiers first, then BM25 with help from the passages around."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from sessions_app.search.index import IndexEntry

SATURATION = 1.2
LENGTH_PENALTY = 0.6
"""BM25's k1 and b."""

NEIGHBOURS = {-2: 0.55, -1: 0.7, 0: 1.0, 1: 0.5, 2: 0.45}
"""What a term is worth at each distance. An answer seldom repeats the words of its question."""


def rarity(holders: int, total: int) -> float:
    """Inverse document frequency: the weight of a term that is in `holders` of `total` passages."""
    return math.log(1 + (max(total - holders, 0) + 0.5) / (holders + 0.5))


def rank(
    entries: Sequence[IndexEntry], weights: Mapping[str, float], identifiers: frozenset[str]
) -> list[IndexEntry]:
    """The entries that hold a weighted term, best first, and newest first among equals."""
    matching = [entry for entry in entries if not entry.terms.isdisjoint(weights)]
    if not matching:
        return []
    usual_length = fmean(len(entry.terms) for entry in entries)
    worth = {
        entry.key: worth_of(entry, weights, usual_length, LENGTH_PENALTY) for entry in matching
    }

    def merit(entry: IndexEntry) -> tuple[int, float, int]:
        best: dict[str, float] = {}
        for distance, share in NEIGHBOURS.items():
            for term, value in worth.get(entry.key + distance, {}).items():
                best[term] = max(best.get(term, 0), share * value)
        return len(identifiers & entry.terms), math.fsum(best.values()), entry.key

    return sorted(matching, key=merit, reverse=True)


def worth_of(
    entry: IndexEntry, weights: Mapping[str, float], usual_length: float, length_penalty: float
) -> dict[str, float]:
    """BM25, for each weighted term that the entry holds."""
    length = 1 - length_penalty + length_penalty * len(entry.terms) / usual_length
    strength = (SATURATION + 1) / (1 + SATURATION * length)
    return {term: weight * strength for term, weight in weights.items() if term in entry.terms}
