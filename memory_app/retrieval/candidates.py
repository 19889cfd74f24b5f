"""Gathers the memories that may match a query, from both indexes, and ranks them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from memory_app.models import Scope, Vector
from memory_app.retrieval import words
from memory_app.retrieval.ranking import company
from sessions_app.search.embedders import Embedding
from sessions_app.search.index import IndexEntry
from sessions_app.search.ranking import NEIGHBOURS, Ranking, Score, best_first, rarity
from sessions_app.search.terms import Query

if TYPE_CHECKING:
    from memory_app.retrieval.vectors import Similarities

SHORTLIST = 70
"""From each of the two indexes, beyond the number of results that were asked for."""
WITH_NEIGHBOURS = 40
RERANKED = 70


class Candidates:
    def __init__(
        self, query: Query, scopes: Sequence[Scope], near: Mapping[Scope, "Similarities"]
    ) -> None:
        self.scopes, self._near = scopes, near
        self._frequency = {s: words.count_holders(s, query.terms, query) for s in scopes}
        self.holders = sum(self._frequency.values(), Counter[str]())
        self.total = sum(scope.size for scope in scopes)
        weights = {term: rarity(self.holders[term], self.total) for term in query.terms}
        self.ranking = Ranking(query, weights, self._closeness)
        self._scope_of: dict[int, Scope] = {}
        self._coherence = dict.fromkeys(scopes, 1.0)

    def scores(self, k: int, meaning: Embedding | None) -> dict[int, Score]:
        """Score at least the best `k`, if there are so many."""
        ranking = self.ranking
        for scope in self.scopes:
            frequency, size = self._frequency[scope], k + SHORTLIST
            keys = set(words.shortlist(scope, frequency, ranking.weights, size, ranking.query))
            if self._near:
                keys.update(self._near[scope].nearest(size))
                self._coherence[scope] = self._near[scope].coherence(keys)
            self.fetch(scope, keys)
        for scope in self.scopes:
            leaders = best_first(ranking.scores())[: k + WITH_NEIGHBOURS]
            own = (key for key in leaders if self._scope_of[key] == scope)
            self.fetch(scope, {key + distance for key in own for distance in NEIGHBOURS})
        scores = ranking.scores()
        if meaning is None or meaning.word_vectors is None or not scores:
            return scores

        from sessions_app.search.reranking import rerank

        packed = dict.fromkeys(best_first(scores)[: k + RERANKED], b"")
        rows = Vector.objects.filter(scope__in=self.scopes, memory__in=list(packed), live=True)
        packed |= {key: bytes(vectors) for key, vectors in rows.values_list("memory", "words")}
        return rerank(ranking, scores, meaning, packed)

    def fetch(self, scope: Scope, keys: set[int]) -> None:
        ranking = self.ranking
        fresh = words.entries(scope, keys - ranking.entries.keys(), ranking.query)
        ranking.entries |= {entry.key: entry for entry in fresh}
        self._scope_of |= {entry.key: scope for entry in fresh}
        if self._near:
            ranking.cosines |= self._near[scope].of(entry.key for entry in fresh)

    def _closeness(self, one: IndexEntry, other: IndexEntry) -> float:
        if (scope := self._scope_of[one.key]) is not self._scope_of[other.key]:
            return 0
        has_words = not one.terms.isdisjoint(self.ranking.weights)
        cosine = self.ranking.cosines.get(one.key, 0)
        return self._coherence[scope] * company(one, other, has_words=has_words, cosine=cosine)
