"""Embeds a history search's best candidates when it is made, and reranks them.

Most of a log is never searched, so embedding it all as it grows would cost far more. Only the local
model is used: an endpoint is never sent a session's text.
"""

import threading
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING

from sessions_app.log.read import events_at
from sessions_app.models import Session
from sessions_app.search.embedders import Embedder, EmbedderUnavailable, current_embedder
from sessions_app.search.passages import whole_text
from sessions_app.search.ranking import Ranking, Score, best_first
from sessions_app.search.snippets import best_stretch

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

CANDIDATES = 80
EXCERPT_CHARS = 500
MAX_CHARS = 18_000
"""Of all candidates together, which bounds the time of a search that finds none in the cache."""
CACHED_TEXTS = 4_000
LOADING_SECONDS = 10

_cache: dict[bytes, tuple["NDArray[np.float32]", bytes]] = {}
_caching = threading.Lock()


def by_meaning(
    session: Session, text: str, ranking: Ranking, scores: Mapping[int, Score]
) -> dict[int, Score]:
    """Return new scores for the best of these, or none if the model cannot help."""
    embedder = current_embedder()
    if not (scores and embedder and embedder.embeds_words and embedder.reads(text)):
        return {}
    try:
        query = embedder.query_embedding(text, wait=LOADING_SECONDS)
    except EmbedderUnavailable:
        return {}

    from sessions_app.search.reranking import rerank

    keys: dict[int, int] = {}
    for key in best_first(scores):
        keys.setdefault(ranking.entries[key].source, key)
    seqs = list(keys)[:CANDIDATES]
    events = {event.seq: event for event in events_at(session, seqs)}
    packed, room = {}, MAX_CHARS
    for seq in seqs:
        excerpt = best_stretch(whole_text(events[seq]), ranking.query, EXCERPT_CHARS)
        if (room := room - len(excerpt)) < 0:
            break
        packed[keys[seq]] = b""
        if embedder.reads(excerpt):
            vector, packed[keys[seq]] = _embedded(embedder, excerpt)
            ranking.cosines[keys[seq]] = float(vector @ query.vector)
    return rerank(ranking, scores, query, packed)


def _embedded(embedder: Embedder, text: str) -> tuple["NDArray[np.float32]", bytes]:
    """Embed a text, or recall that. The cache holds no words, so a redaction need not reach it."""
    from sessions_app.search.reranking import pack_words

    key = sha256(text.encode(errors="replace")).digest()
    if (found := _cache.get(key)) is None:
        [embedding] = embedder.embeddings([text])
        assert embedding.word_vectors is not None
        found = embedding.vector, pack_words(embedding.word_vectors)
        with _caching:
            if len(_cache) >= CACHED_TEXTS:
                del _cache[next(iter(_cache))]
            _cache[key] = found
    return found
