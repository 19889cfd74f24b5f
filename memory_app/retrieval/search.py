"""Hybrid search: shortlist by words and by vectors, score, then follow shared entities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from memory_app.models import Memory, Scope
from memory_app.retrieval import ranking, words
from memory_app.retrieval.candidates import Candidates
from memory_app.scopes import checked_scope
from sessions_app.db.prepared import prepared
from sessions_app.errors import Invalid
from sessions_app.search.embedders import (
    EmbedderUnavailable,
    Embedding,
    current_embedder,
    embedded_by,
)
from sessions_app.search.languages import ENGLISH, common_words
from sessions_app.search.ranking import Score, best_first
from sessions_app.search.stems import stem
from sessions_app.search.terms import Query, parse_query
from sessions_app.values import well_formed

if TYPE_CHECKING:
    from memory_app.retrieval.vectors import Similarities

MAX_RESULTS = 100
LINKED_FROM = 3
LINKED_EACH = 10
MIN_OVERLAP = 0.25
_SAY_NOTHING = frozenset(map(stem, common_words(frozenset({ENGLISH}))))


@dataclass(frozen=True)
class Hit:
    memory: Memory
    score: Score
    matched: tuple[str, ...]
    cosine: float | None
    through: tuple[int, ...]
    """The entities that link it to a better hit."""
    relevant: bool
    """Whether it is above the floor, and so may enter a context unasked."""


@dataclass(frozen=True)
class MemoryResults:
    hits: list[Hit]
    note: str = ""
    """Why the search was not by meaning too, or not over every memory."""
    by_meaning: bool = False


@prepared
def stocked_scopes(names: list[str]) -> QuerySet[Scope]:
    return Scope.objects.filter(name__in=names, size__gt=0)


def search_memories(
    text: str, scope_names: Sequence[str], k: int = 10, *, deadline: float | None = None
) -> MemoryResults:
    """The `k` active memories of these scopes that best match the plain text, best first.

    A query that is not embedded by the `deadline`, a monotonic time, is searched by its words.
    """
    if not 1 <= k <= MAX_RESULTS:
        raise Invalid(f"A search returns from 1 to {MAX_RESULTS} memories.")
    query = parse_query(text := well_formed(text))
    names = [checked_scope(name) for name in scope_names]
    scopes = stocked_scopes(names) if names else []
    if not scopes or not text.strip():
        return MemoryResults(
            [], "There was nothing to search." if text.strip() else "The query is empty."
        )

    meaning, near, note = _by_meaning(text, scopes, deadline)
    found = Candidates(query, scopes, near)
    scores = found.scores(k, meaning)
    through = _follow_links(found, scores)

    # A word that most memories hold is no sign that one of them is wanted.
    telling = {t for t in query.terms if found.holders[t] <= max(5, found.total / 2)} - _SAY_NOTHING
    hits = []
    for memory in _best(scopes, scores, k):
        terms, cosine = found.ranking.entries[memory.pk].terms, found.ranking.cosines.get(memory.pk)
        score = replace(scores[memory.pk], importance=ranking.IMPORTANCE * (memory.importance - 3))
        matched = tuple(term for term in query.terms if term in terms)
        relevant = _is_relevant(query, terms, telling, cosine)
        hits.append(Hit(memory, score, matched, cosine, through.get(memory.pk, ()), relevant))
    hits.sort(key=lambda hit: (hit.score.total, hit.memory.pk), reverse=True)
    return MemoryResults(hits[:k], note, by_meaning=bool(near))


def _by_meaning(
    text: str, scopes: Sequence[Scope], deadline: float | None
) -> tuple[Embedding | None, dict[Scope, "Similarities"], str]:
    embedder = current_embedder()
    if embedder is None:
        return None, {}, "Searched by words alone. Embeddings are turned off."
    if not embedder.reads(text):
        return None, {}, "Searched by words alone. The embedding model reads only English."
    try:
        meaning = embedded_by(deadline, embedder, text)
    except EmbedderUnavailable as trouble:
        return None, {}, f"Searched by words alone. {trouble}"

    from memory_app.retrieval.vectors import similarities

    near = {scope: similarities(scope, embedder.model, meaning.vector) for scope in scopes}
    missing = sum(max(0, scope.size - each.count - each.unread) for scope, each in near.items())
    note = f"Not embedded yet, and so searched by words alone: {missing:,} of these memories."
    return meaning, near, note if missing else ""


def _follow_links(found: Candidates, scores: dict[int, Score]) -> dict[int, tuple[int, ...]]:
    """Raise the memories that share an entity with the best hits, and say through which."""
    strengths: dict[str, tuple[int, float]] = {}
    for key in best_first(scores)[:LINKED_FROM]:
        for term in ranking.entities_of(found.ranking.entries[key]):
            strengths.setdefault(term, (key, scores[key].total))

    through: dict[int, tuple[int, ...]] = {}
    for scope in found.scopes:
        linked = set()
        for term, frequency in words.count_holders(scope, strengths).items():
            leader, strength = strengths[term]
            for key, _ in words.word_index().newest(scope.pk, [term], LINKED_EACH):
                if key != leader:
                    score = scores.get(key, Score())
                    links = max(score.links, ranking.link_score(strength, frequency))
                    # A link is a reason to come next, never to overtake what it leads from.
                    room = max(0, strength - (score.total - score.links)) * 0.9
                    scores[key] = replace(score, links=min(links, room))
                    through[key] = (*through.get(key, ()), words.entity_id(term))
                    linked.add(key)
        found.fetch(scope, linked)
    for key in scores.keys() - found.ranking.entries.keys():
        del scores[key]  # It left the index between the two reads.
    return through


def _best(scopes: Sequence[Scope], scores: Mapping[int, Score], k: int) -> list[Memory]:
    """Load the best memories. Their rows decide scope and status, not an index or a cache."""
    ranked = best_first(scores)
    allowed = {scope.pk: scope for scope in scopes}
    memories: list[Memory] = []
    for start in range(0, len(ranked), 2 * k):
        for memory in _still_valid(ranked[start : start + 2 * k], timezone.now()):
            if memory.scope_id in allowed:
                memory.scope = allowed[memory.scope_id]
                memories.append(memory)
        if len(memories) >= k:
            break
    return memories


@prepared
def _still_valid(keys: list[int], now: datetime) -> QuerySet[Memory]:
    return Memory.objects.holding(now).filter(pk__in=keys)


def _is_relevant(
    query: Query, terms: frozenset[str], telling: set[str], cosine: float | None
) -> bool:
    if cosine is not None and cosine >= settings.HARNESS_EMBEDDINGS_FLOOR:
        return True
    shared = telling & terms
    own = [term for term in terms - _SAY_NOTHING if term[0] not in "@+"]
    shorter = max(1, min(len(query.terms), len(own)))
    return bool(shared & query.identifiers) or len(shared) / shorter >= MIN_OVERLAP
