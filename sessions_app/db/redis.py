"""The Redis client of a scaled-out installation: shared rate counts, and a health check."""

import logging
import time
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from redis import Redis

TIMEOUT_SECONDS = 0.5
REST_SECONDS = 5
"""After a failure nothing is counted for this long, so that requests do not each wait for one."""

logger = logging.getLogger(__name__)
_resting_until = 0.0


def count(key: str, seconds: int) -> int | None:
    """Add one to a count that lasts so long, and return it. None if there is no Redis to ask."""
    global _resting_until
    if not settings.HARNESS_REDIS_URL or time.monotonic() < _resting_until:
        return None
    from redis import RedisError

    name, both = f"harness:{key}", _client(settings.HARNESS_REDIS_URL).pipeline()
    try:
        both.incr(name)
        both.expire(name, seconds)
        return int(both.execute()[0])
    except RedisError as error:
        logger.warning("Requests are counted by each process for now: %s", error)
        _resting_until = time.monotonic() + REST_SECONDS
        return None


def trouble() -> str:
    """Why the server does not answer, or "" if it does."""
    from redis import RedisError

    try:
        _client(settings.HARNESS_REDIS_URL).ping()
    except RedisError as error:
        return str(error)
    return ""


@cache
def _client(url: str) -> "Redis":
    """Make a client that gives up quickly, since requests wait for it."""
    from redis import Redis  # An embedded console never loads it.
    from redis.backoff import NoBackoff
    from redis.exceptions import ConnectionError
    from redis.retry import Retry

    return Redis.from_url(
        url,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        # A connection that dates from before a restart fails once.
        retry=Retry(NoBackoff(), 1, supported_errors=(ConnectionError,)),
    )
