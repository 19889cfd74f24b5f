"""Scores memories and passages against a query, as a sum of parts that a page can show. Pure.

This is the first stage, which needs no model. `reranking` takes its best candidates further.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from sessions_app.search.index import IndexEntry
from sessions_app.search.terms import Query

SATURATION = 1.2
LENGTH_PENALTY = 0.3
"""BM25's k1 and b."""
MEANING = 1.3
IDENTIFIER = 0.5
SUBJECT = 0.3
"""For a text that opens with a name that the query has, and so is likely about it."""

NEIGHBOURS = {-2: 0.55, -1: 0.7, 0: 1.0, 1: 0.5, 2: 0.45}
"""What a term is worth at each distance. An answer seldom repeats the words of its question."""
SELF_CONTAINED = 45
"""A text with more terms than this needs less and less from its neighbours."""


@dataclass(frozen=True)
class Score:
    words: float = 0
    """BM25 as a share of the query's weight, and more for an exact identifier or the subject."""
    meaning: float = 0
    neighbours: float = 0
    """What the texts beside it add, by holding query words that it lacks."""
    links: float = 0
    importance: float = 0

    @property
    def parts(self) -> tuple[float, ...]:
        return self.words, self.meaning, self.neighbours, self.links, self.importance

    @property
    def total(self) -> float:
        return sum(self.parts)

    def rounded(self) -> "Score":
        return Score(*(round(part, 4) for part in self.parts))


@dataclass
class Ranking:
    query: Query
    weights: Mapping[str, float]
    """The rarity of each of the query's terms."""
    closeness: Callable[[IndexEntry, IndexEntry], float]
    """From 0 to 1, how much the first entry may borrow from the second, which is near it."""
    entries: dict[int, IndexEntry] = field(default_factory=dict)
    cosines: dict[int, float] = field(default_factory=dict)

    def scores(self) -> dict[int, Score]:
        """Score the entries by words, neighbours and, if known, the whole text's cosine."""
        if not self.entries:
            return {}
        usual_length = fmean(len(entry.terms) for entry in self.entries.values()) or 1
        whole = sum(self.weights.values()) or 1
        worth = {
            key: worth_of(entry, self.weights, usual_length, LENGTH_PENALTY)
            for key, entry in self.entries.items()
        }
        scores = {}
        for key, entry in self.entries.items():
            best = dict(worth[key])
            for other, share in self.neighbours(entry):
                for term, value in worth[other].items():
                    best[term] = max(best.get(term, 0), share * value)
            own = math.fsum(worth[key].values())
            score = Score(
                words=own / whole
                + IDENTIFIER * self.exactness(entry)
                + SUBJECT * self.names(entry),
                neighbours=(math.fsum(best.values()) - own) / whole,
                meaning=MEANING * max(self.cosines.get(key, 0), 0),
            )
            if score.total:
                scores[key] = score
        return scores

    def neighbours(self, entry: IndexEntry) -> Iterator[tuple[int, float]]:
        """Yield the key of each neighbour, with the share of its worth that the entry gets."""
        need = min(1, SELF_CONTAINED / max(len(entry.terms), 1)) ** 4
        for distance, share in NEIGHBOURS.items():
            if distance and (other := self.entries.get(entry.key + distance)):
                yield other.key, need * share * self.closeness(entry, other)

    def exactness(self, entry: IndexEntry) -> float:
        """The share of the query's identifiers that the entry has."""
        identifiers = self.query.identifiers
        return len(identifiers & entry.terms) / len(identifiers) if identifiers else 0

    def names(self, entry: IndexEntry) -> bool:
        """Tell whether the query names the entry's subject."""
        return not self.query.subjects.isdisjoint(entry.terms)


def best_first(scores: Mapping[int, Score]) -> list[int]:
    """Order the keys, with the newest first among equals."""
    return sorted(scores, key=lambda key: (scores[key].total, key), reverse=True)


def rarity(holders: int, total: int) -> float:
    """Inverse document frequency: the weight of a term that is in `holders` of `total` passages."""
    return math.log(1 + (max(total - holders, 0) + 0.5) / (holders + 0.5))


def worth_of(
    entry: IndexEntry, weights: Mapping[str, float], usual_length: float, length_penalty: float
) -> dict[str, float]:
    """BM25, for each weighted term that the entry holds."""
    length = 1 - length_penalty + length_penalty * len(entry.terms) / usual_length
    strength = (SATURATION + 1) / (1 + SATURATION * length)
    return {term: weight * strength for term, weight in weights.items() if term in entry.terms}
