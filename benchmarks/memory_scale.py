"""Search time and memory use as one scope grows, beside the time to embed the query alone.

Queries go through the real model. Embedding 100,000 texts would take many minutes, so the
stored vectors are random ones of the model's width, which cost a search exactly as much.
"""

import random
import resource
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from statistics import median, quantiles

from django.db import connection

from memory_app import store
from memory_app.content import Content
from memory_app.models import Scope, Vector
from memory_app.retrieval.indexing import next_stamp
from memory_app.retrieval.search import search_memories
from sessions_app.errors import Conflict
from sessions_app.search.embedders import Embedder, EmbedderUnavailable, current_embedder

SCOPE = "shared"
WORDS = 20_000
QUERIES = 200


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])


def run(options: Namespace) -> None:
    embedder = current_embedder()
    assert embedder is not None
    try:
        width = len(embedder.embed(["width"])[0])
    except EmbedderUnavailable as trouble:
        raise Conflict(str(trouble)) from None
    chance = random.Random(0)
    queries = [_sentence(chance, 6) for _ in range(QUERIES)]

    print(f"{connection.display_name}, {QUERIES} searches of one scope")
    print(
        f"{'memories':>9}{'first':>10}{'median':>10}{'95th':>10}{'x embedding':>13}{'peak RSS':>10}"
        f"{'disk':>10}"
    )
    stored = 0
    for size in sorted(options.sizes):
        while stored < size:
            stored += _add(min(1000, size - stored), chance, embedder, width)
        first, *times = _milliseconds(lambda query: search_memories(query, [SCOPE]), queries)
        embedding = median(_milliseconds(embedder.embed_query, queries))
        print(
            f"{size:>9,}{first:>7.0f} ms{median(times):>7.1f} ms{quantiles(times, n=20)[-1]:>7.1f}"
            f" ms{median(times) / embedding:>13.1f}{_peak_megabytes():>7.0f} MB"
            f"{_megabytes_on_disk():>7.0f} MB"
        )


def _sentence(chance: random.Random, length: int) -> str:
    """Words whose frequencies fall off as those of a language do, less its 20 commonest."""
    ranks = (int(20 * (WORDS / 20) ** chance.random()) for _ in range(length))
    return " ".join("".join("bcdfghjklm"[int(digit)] + "a" for digit in str(n)) for n in ranks)


def _add(count: int, chance: random.Random, embedder: Embedder, width: int) -> int:
    texts = (f"{_sentence(chance, 12)} host-{chance.randrange(5000)}" for _ in range(count))
    with store.writing():
        items = [store.New(Content(text=text, scope=SCOPE)) for text in texts]
        scope = Scope.objects.get(name=SCOPE)
        memories, stamp = store.add(items, actor="benchmark"), next_stamp(scope.pk)
        with connection.cursor() as cursor:
            cursor.executemany(
                f"UPDATE {Vector._meta.db_table} SET model = %s, data = %s, words = %s, stamp = %s"
                " WHERE scope_id = %s AND memory_id = %s",
                [
                    (embedder.model, *_vectors(chance, width, m.text), stamp, scope.pk, m.pk)
                    for m in memories
                ],
            )
    return count


def _vectors(chance: random.Random, width: int, text: str) -> tuple[bytes, bytes]:
    """The text's, with a byte for each dimension, and its words', with a bit."""
    return chance.randbytes(width), chance.randbytes(len(text.split()) * width // 8)


def _megabytes_on_disk() -> float:
    is_sqlite = connection.vendor == "sqlite"
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with connection.cursor() as cursor:
        cursor.execute(pages if is_sqlite else "SELECT pg_database_size(current_database())")
        return float(cursor.fetchone()[0]) / 1e6


def _milliseconds(function: Callable[[str], object], queries: list[str]) -> list[float]:
    times = []
    for query in queries:
        start = time.perf_counter()
        function(query)
        times.append((time.perf_counter() - start) * 1000)
    return times


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
