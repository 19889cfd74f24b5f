"""What a process on PostgreSQL checks as it starts. Each finding says how to fix it."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.conf import settings
from django.db import connection
from django.utils import timezone

from harness_site.models import Process
from sessions_app.db import redis
from sessions_app.errors import Conflict
from sessions_app.work.dispatch import QUEUES

SPARE_CONNECTIONS = 4
"""Beyond one for each worker thread: for renewing leases, the sweep and the roster."""
MAX_SKEW_SECONDS = 2


def connections_for(roles: Sequence[str]) -> int:
    """How many database connections a process with these roles may have open at once."""
    pool: int = settings.HARNESS_DATABASE_CONNECTIONS
    return SPARE_CONNECTIONS if list(roles) == ["beat"] else pool


def require_fit(roles: Sequence[str]) -> None:
    if (needed := _needed_by(roles)) > settings.HARNESS_DATABASE_CONNECTIONS:
        raise Conflict(
            f"This process needs {needed} database connections, and may open "
            f"{settings.HARNESS_DATABASE_CONNECTIONS}. Raise HARNESS_DATABASE_CONNECTIONS, "
            "or lower HARNESS_WORKERS.",
            code="too_few_connections",
        )


def warnings(running: Sequence[Process]) -> Iterator[str]:
    """Yield the problems that do not stop a process, since they may pass or do no harm yet."""
    if settings.HARNESS_REDIS_URL and (trouble := redis.trouble()):
        yield f"No work starts until Redis answers. Check HARNESS_REDIS_URL. {trouble}"

    wanted = sum(process.connections for process in running)
    allowed = int(_ask("SHOW max_connections")) - int(_ask("SHOW superuser_reserved_connections"))
    if wanted > allowed:
        yield (
            f"The running processes may open {wanted} connections, and PostgreSQL allows "
            f"{allowed}. Raise its max_connections, or lower HARNESS_WORKERS."
        )

    before, theirs, after = timezone.now(), _ask("SELECT clock_timestamp()"), timezone.now()
    if (skew := max(before - theirs, theirs - after).total_seconds()) > MAX_SKEW_SECONDS:
        yield (
            f"This host's clock is {skew:.0f} s from the database's, so schedules and expiry will "
            "be off by as much. Set both by NTP."
        )

    if not settings.HARNESS_PUBLIC_URL and len({process.host for process in running}) > 1:
        yield "Set HARNESS_PUBLIC_URL, or links in notifications will point to this host."


def _needed_by(roles: Sequence[str]) -> int:
    works = not set(QUEUES).isdisjoint(roles)
    return SPARE_CONNECTIONS + (settings.HARNESS_WORKERS if works else 0)


def _ask(sql: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]
