"""Scores a memory against a query, as a sum of parts that a page can show. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from memory_app.retrieval.words import is_entity
from sessions_app.search.index import IndexEntry
from sessions_app.search.ranking import NEIGHBOURS, worth_of

LENGTH_PENALTY = 0.3
MEANING = 1.3
IDENTIFIER = 0.5
LINK = 0.05
IMPORTANCE = 0.01
"""For each step away from the usual importance of 3."""
KINSHIP = 0.3
"""The cosine from which a memory with none of the query's words gains in full from neighbours."""
TOGETHER_SECONDS = 60
"""Memories that were recorded in a row, within this time, lend one another their words."""


@dataclass(frozen=True)
class Score:
    words: float = 0
    """BM25 as a share of the query's weight, and more for an exact identifier."""
    meaning: float = 0
    neighbours: float = 0
    """What the memories recorded beside it add, by holding query words that it lacks."""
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


def score_all(
    entries: Mapping[int, IndexEntry],
    weights: Mapping[str, float],
    identifiers: frozenset[str],
    cosines: Mapping[int, float],
    scopes: Mapping[int, int],
) -> dict[int, Score]:
    """Score by words, neighbours and meaning. `scopes` gives each entry's scope."""
    if not entries:
        return {}
    usual_length = fmean(len(entry.terms) for entry in entries.values())
    whole = sum(weights.values()) or 1
    worth = {
        key: worth_of(entry, weights, usual_length, LENGTH_PENALTY)
        for key, entry in entries.items()
    }

    scores = {}
    for key, entry in entries.items():
        own, meaning = sum(worth[key].values()), MEANING * max(cosines.get(key, 0), 0)
        if not own and not meaning:
            continue
        best = dict(worth[key])
        for distance, share in NEIGHBOURS.items():
            other = entries.get(key + distance)
            if other and scopes[other.key] == scopes[key] and _together(entry, other):
                for term, value in worth[other.key].items():
                    best[term] = max(best.get(term, 0), share * value)
        # A memory that has nothing to do with the query gains nothing from its company.
        kinship = 1 if own else min(1, cosines[key] / KINSHIP) ** 2
        exact = len(identifiers & entry.terms) / len(identifiers) if identifiers else 0
        scores[key] = Score(
            words=own / whole + IDENTIFIER * exact,
            neighbours=kinship * (sum(best.values()) - own) / whole,
            meaning=meaning,
        )
    return scores


def link_score(strength: float, holders: int) -> float:
    """Score an entity shared with a hit of this strength. A common entity says little."""
    return LINK * min(strength, 1) / max(1, holders - 1) ** 0.5


def entities_of(entry: IndexEntry) -> list[str]:
    return sorted(term for term in entry.terms if is_entity(term))


def _together(one: IndexEntry, other: IndexEntry) -> bool:
    return abs(one.source - other.source) <= TOGETHER_SECONDS
