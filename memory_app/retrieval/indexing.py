"""Keeps the indexes in step with the store: words at once, vectors by way of a job."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import F

from memory_app.models import Memory, Scope, Status, Vector
from memory_app.retrieval import words
from sessions_app.search.embedders import current_embedder
from sessions_app.work import jobs

EMBED = "embed-memories"


def enter(memories: Sequence[Memory]) -> None:
    by_scope = defaultdict(list)
    for memory in memories:
        by_scope[memory.scope].append(memory)
    for scope, members in by_scope.items():
        words.add(scope, members)
        _empty_vectors(scope, members, live=True)
    if memories:
        embed_soon()


def leave(memory: Memory) -> None:
    words.remove(memory)
    _empty_vectors(memory.scope, [memory], live=False)


def rebuild_indexes() -> int:
    """Index every active memory afresh, under the store's lock. Return how many there are."""
    words.word_index().drop()
    words.word_index().create()
    for scope_id in Scope.objects.values_list("pk", flat=True):
        Vector.objects.filter(scope=scope_id).update(live=False, stamp=next_stamp(scope_id))
    Scope.objects.update(size=0)

    active = Memory.objects.filter(status=Status.ACTIVE).select_related("scope").order_by("pk")
    after = 0
    while page := list(active.filter(pk__gt=after)[:500]):
        enter(page)
        after = page[-1].pk
    return active.count()


def embed_soon() -> None:
    if current_embedder():
        jobs.enqueue(EMBED, "")


def next_stamp(scope_id: int, growth: int = 0) -> int:
    """Advance a scope's stamp. Call it under the store's lock, so that stamps commit in order."""
    row = Scope.objects.filter(pk=scope_id)
    row.update(stamp=F("stamp") + 1, size=F("size") + growth)
    return row.values_list("stamp", flat=True).get()


def _empty_vectors(scope: Scope, memories: Sequence[Memory], *, live: bool) -> None:
    stamp = next_stamp(scope.pk, len(memories) if live else -len(memories))
    Vector.objects.bulk_create(
        (Vector(scope=scope, memory=memory, live=live, stamp=stamp) for memory in memories),
        update_conflicts=True,
        unique_fields=["scope", "memory"],
        update_fields=["live", "model", "data", "words", "stamp"],
    )
