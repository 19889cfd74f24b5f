"""The store's background work: embedding what is new, and expiring what is stale."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from celery.signals import worker_init
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory_app import store
from memory_app.models import Memory, Scope, Status, Vector
from memory_app.retrieval.indexing import EMBED, embed_soon, next_stamp
from sessions_app.log.append import CONSOLE
from sessions_app.models import Job
from sessions_app.search.embedders import Embedder, EmbedderUnavailable, current_embedder
from sessions_app.work import jobs

BATCH = 32
BATCHES_PER_JOB = 100
UNREVIEWED_FOR = timedelta(days=30)
UNUSED_FOR = timedelta(days=90)
MINOR = 2
"""A model's memory of at most this importance expires when nothing uses or confirms it."""


@worker_init.connect
def on_worker_start(**details: Any) -> None:
    """Load the embedding model before a step wants it, and notice if it is another one."""
    if Scope.objects.filter(size__gt=0).exists():
        embed_soon()


@jobs.handler(EMBED)
def _embed(job: Job) -> None:
    embedder = current_embedder()
    if embedder is None:
        return
    try:
        if all(_embed_batch(embedder) for _ in range(BATCHES_PER_JOB)):
            embed_soon()
    except EmbedderUnavailable:
        # Search works meanwhile, so this is put off far enough not to count as backlog.
        jobs.enqueue(EMBED, "", at=timezone.now() + timedelta(seconds=embedder.rest_seconds + 1))


def _embed_batch(embedder: Embedder) -> bool:
    from memory_app.retrieval.vectors import pack
    from sessions_app.search.reranking import pack_words

    # Two ranges use the index, where "not equal" would read every row.
    waiting = [
        row
        for other_model in (Q(model__lt=embedder.model), Q(model__gt=embedder.model))
        for row in Vector.objects.filter(other_model, live=True).values_list(
            "pk", "scope_id", "stamp", "memory__text"
        )[:BATCH]
    ][:BATCH]
    readable = [text for *_, text in waiting if embedder.reads(text)]
    embeddings = dict(zip(readable, embedder.embeddings(readable) if readable else (), strict=True))

    by_scope = defaultdict(list)
    for pk, scope_id, stamp, text in waiting:
        packed = {"data": b"", "words": b""}
        if embedding := embeddings.get(text):
            packed["data"] = pack(embedding.vector)
            if embedding.word_vectors is not None:
                packed["words"] = pack_words(embedding.word_vectors)
        by_scope[scope_id].append((pk, stamp, packed))
    with store.writing():
        for scope_id, rows in by_scope.items():
            fresh = next_stamp(scope_id)
            for pk, stamp, packed in rows:
                # A memory that changed meanwhile has another stamp, and stays waiting.
                unchanged = Vector.objects.filter(pk=pk, stamp=stamp)
                unchanged.update(model=embedder.model, stamp=fresh, **packed)
    return bool(waiting)


@jobs.handler(store.UPKEEP)
def _keep_up(job: Job) -> None:
    expire_stale(timezone.now())
    jobs.enqueue(store.UPKEEP, "", at=timezone.now() + store.UPKEEP_EVERY)


def expire_stale(now: datetime) -> None:
    for why, stale in _stale(now).items():
        for pk in list(stale.values_list("pk", flat=True)):
            with store.writing():
                if memory := stale.filter(pk=pk).first():
                    store.expire(memory, actor=CONSOLE, why=why)


def _stale(now: datetime) -> dict[str, QuerySet[Memory]]:
    live = Memory.objects.filter(status__in=(Status.ACTIVE, Status.PROPOSED))
    lately = now - UNUSED_FOR
    minor = live.filter(created_by__startswith="agent:", importance__lte=MINOR, pinned=False)
    return {
        "its time is over": live.filter(valid_until__lte=now),
        "nobody reviewed it": live.filter(
            status=Status.PROPOSED, updated_at__lte=now - UNREVIEWED_FOR
        ),
        "nothing used it": minor.filter(updated_at__lte=lately)
        .exclude(sightings__created_at__gt=lately)
        .exclude(sources__created_at__gt=lately),
    }
