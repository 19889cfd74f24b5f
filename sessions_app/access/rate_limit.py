"""Limits how many requests one user or token makes to the pages, the API and the gateway."""

import time
from contextlib import suppress

from django.conf import settings
from django.core.cache import cache

from sessions_app.db import redis
from sessions_app.errors import TooOften

WINDOW_SECONDS = 60


def check_rate_limit(actor: str) -> None:
    """Count a request, and refuse it if over the limit. Counts are in Redis or the cache only."""
    limit = settings.HARNESS_RATE_LIMIT
    if not limit:
        return
    window, elapsed = divmod(int(time.time()), WINDOW_SECONDS)
    key = f"requests:{actor}:{window}"
    if (redis.count(key, WINDOW_SECONDS + 1) or _count_here(key)) > limit:
        raise TooOften(f"{actor} may make {limit:,} requests a minute.", WINDOW_SECONDS - elapsed)


def _count_here(key: str) -> int:
    if not cache.add(key, 1, timeout=WINDOW_SECONDS + 1):
        with suppress(ValueError):  # The cache has just dropped it.
            return cache.incr(key)
    return 1
