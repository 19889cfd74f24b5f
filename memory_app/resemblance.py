"""Finds the memories of a scope that resemble one, by its words and its stored vector."""

from collections.abc import Iterable

from memory_app.models import Memory, Scope, Vector
from memory_app.retrieval import words
from sessions_app.search.ranking import rarity
from sessions_app.search.terms import parse_query

NEAREST = 5
SAME_MEANING = 0.8
"""The cosine from which two memories are shown side by side, whatever their words."""


def sharing_words(text: str, scope_name: str) -> list[int]:
    """Return the active memories that have most of the text's rarer words."""
    scope, query = Scope.objects.filter(name=scope_name).first(), parse_query(text)
    if scope is None:
        return []
    holders = words.count_holders(scope, query.terms, query)
    weights = {term: rarity(count, scope.size) for term, count in holders.items()}
    return words.shortlist(scope, holders, weights, NEAREST + 1, query)


def sharing_meaning(memory: Memory) -> Iterable[int]:
    vector = Vector.objects.filter(scope=memory.scope, memory=memory, live=True).first()
    if vector is None or not vector.data:
        return []

    from memory_app.retrieval.vectors import similarities, unpack

    near = similarities(memory.scope, vector.model, unpack(bytes(vector.data)))
    cosines = near.of(near.nearest(NEAREST + 1))
    return [key for key, cosine in cosines.items() if cosine >= SAME_MEANING]
