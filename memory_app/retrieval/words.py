"""The full-text index of active memories. An entity is indexed as a term that no text can hold."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import nlargest

from memory_app.models import Memory, Scope
from sessions_app.search.index import IndexEntry, TextIndex, text_index
from sessions_app.search.terms import Query, index_terms

TABLE = "memory_words"
MAX_MATCHES = 3_000
"""How many matches one search reads in a scope, however large the scope is."""


def word_index() -> TextIndex:
    return text_index(TABLE)


def is_entity(term: str) -> bool:
    return term.startswith("@")


def entity_id(term: str) -> int:
    return int(term.removeprefix("@"))


def add(scope: Scope, memories: Sequence[Memory]) -> None:
    """Index memories by their words and entities. An entry's `source` is its creation second."""
    about = defaultdict(set)
    mentions = Memory.entities.through.objects.filter(memory_id__in=[m.pk for m in memories])
    for memory_id, entity in mentions.values_list("memory_id", "entity_id"):
        about[memory_id].add(f"@{entity}")
    entries = (
        IndexEntry(
            each.pk, int(each.created_at.timestamp()), index_terms(each.text) | about[each.pk]
        )
        for each in memories
    )
    word_index().add(scope.pk, entries)


def remove(memory: Memory) -> None:
    word_index().remove(range(memory.pk, memory.pk + 1))


def count_holders(scope: Scope, terms: Iterable[str], query: Query | None = None) -> Counter[str]:
    return +Counter(word_index().asked(query).counts(scope.pk, list(terms)))


def shortlist(
    scope: Scope,
    holders: Mapping[str, int],
    weights: Mapping[str, float],
    size: int,
    query: Query | None = None,
) -> list[int]:
    """Pick the memories whose matching terms weigh most. Rare terms are read first, and in full."""
    index = word_index().asked(query)
    weight_of: dict[int, float] = defaultdict(float)
    allowance, common = MAX_MATCHES, []
    for done, term in enumerate(sorted(holders, key=holders.__getitem__)):
        found = index.newest(scope.pk, [term], allowance // (len(holders) - done))
        allowance -= len(found)
        for key, _ in found:
            weight_of[key] += weights[term]
        if len(found) < holders[term]:
            common.append(term)
    best = nlargest(size, weight_of, key=lambda key: (weight_of[key], key))

    # Terms that are each too common to read to the end may still be rare together.
    if common and len(holders) > 1:
        for terms in {tuple(common[:2]), tuple(common), tuple(holders)}:
            best += [key for key, _ in index.newest(scope.pk, terms, size // 4)]
    return best


def entries(scope: Scope, keys: Collection[int], query: Query | None = None) -> list[IndexEntry]:
    """Read these memories' index entries. The key of another scope's memory yields none."""
    found = word_index().asked(query).entries(scope.pk, keys)
    return [entry for entry in found if entry.terms]
