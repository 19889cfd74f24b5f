from contextlib import contextmanager

from cachetools import TTLCache

from agents_app.gateway import request_cache
from sessions_app.context.cache import contexts

CACHES = [request_cache.requests, request_cache.messages, contexts]


@contextmanager
def as_another_process():
    """Run with empty caches, and afterwards bring back those that have heard nothing of it."""
    own = [cache._kept for cache in CACHES]
    for cache, kept in zip(CACHES, own, strict=True):
        cache._kept = TTLCache(kept.maxsize, kept.ttl, getsizeof=kept.getsizeof)
    try:
        yield
    finally:
        for cache, kept in zip(CACHES, own, strict=True):
            cache._kept = kept
