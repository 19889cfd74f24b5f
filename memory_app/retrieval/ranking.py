"""What memories add to the ranking that they share with history: links, importance and company."""

from memory_app.retrieval.words import is_entity
from sessions_app.search.index import IndexEntry

LINK = 0.05
IMPORTANCE = 0.01
"""For each step away from the usual importance of 3."""
KINSHIP = 0.3
"""The cosine from which a memory with none of the query's words gains in full from neighbours."""
TOGETHER_SECONDS = 60
"""Memories that were recorded in a row, within this time, lend one another their words."""


def company(one: IndexEntry, other: IndexEntry, *, has_words: bool, cosine: float) -> float:
    """How much a memory may borrow from one near it. If it is beside the point, nothing."""
    if abs(one.source - other.source) > TOGETHER_SECONDS:
        return 0
    return 1 if has_words else min(1, max(cosine, 0) / KINSHIP) ** 2


def link_score(strength: float, holders: int) -> float:
    """Score an entity shared with a hit of this strength. A common entity says little."""
    return LINK * min(strength, 1) / max(1, holders - 1) ** 0.5


def entities_of(entry: IndexEntry) -> list[str]:
    return sorted(term for term in entry.terms if is_entity(term))
