"""The Redis server of a scaled-out installation. It holds nothing that cannot be lost."""

from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from redis import Redis

TIMEOUT_SECONDS = 0.5


def client() -> "Redis":
    """One that gives up quickly, since requests wait for it."""
    return _client_of(settings.HARNESS_REDIS_URL)


def trouble() -> str:
    """Why the server does not answer, or "" if it does."""
    from redis import RedisError

    try:
        client().ping()
    except RedisError as error:
        return str(error)
    return ""


@cache
def _client_of(url: str) -> "Redis":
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
