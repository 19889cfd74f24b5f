"""Records the processes that run on this database, and refuses one whose settings differ."""

import logging
import os
import socket
import threading
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet

from harness_site.models import Process
from harness_site.processes import checks
from harness_site.processes.marks import marks, require_same_marks
from sessions_app.management.base import preparing_alone
from sessions_app.work.dispatch import QUEUES
from sessions_app.work.leases import shared_now, winding_down

logger = logging.getLogger(__name__)

ROLES = ("web", "beat", *QUEUES)
PULSE_SECONDS = 5
SILENCE = timedelta(seconds=20)
"""A process that has not been heard from for this long counts as gone."""

_me = Process()


def running() -> QuerySet[Process]:
    return Process.objects.filter(seen_at__gt=shared_now() - SILENCE)


def join(roles: Sequence[str]) -> None:
    """Check this process against the others, record it, and start its heartbeat.

    On SQLite there is one process, so this does nothing.
    """
    if connection.vendor == "sqlite":
        return
    checks.require_fit(roles)
    _me.roles, _me.host, _me.pid = list(roles), socket.gethostname(), os.getpid()
    _me.connections = checks.connections_for(roles)
    with preparing_alone():
        _me.marks = marks(marking=True)
        require_same_marks(_me.marks, running())
        Process.objects.exclude(pk__in=running()).delete()
        _heartbeat()
    for warning in checks.warnings(list(running())):
        logger.warning(warning)
    threading.Thread(target=_keep_beating, name="roster", daemon=True).start()


def leave() -> None:
    if _me.pk:
        Process.objects.filter(pk=_me.pk).delete()


def check_command(**details: object) -> None:
    """Refuse a command whose key or stores differ from those of the running processes."""
    if connection.vendor != "sqlite" and (others := list(running())):
        require_same_marks(marks(marking=False), others)


def headcount() -> dict[str, int]:
    """How many processes have each role. With no Redis, the one that is asked has them all."""
    if not settings.HARNESS_REDIS_URL:
        return dict.fromkeys(ROLES, 1)
    filled = Counter(chain.from_iterable(running().values_list("roles", flat=True)))
    return {role: filled[role] for role in ROLES}


def _heartbeat() -> None:
    _me.seen_at = shared_now()
    _me.save()


def _keep_beating() -> None:
    while not winding_down.wait(PULSE_SECONDS):
        try:
            _heartbeat()
        except Exception:
            logger.exception("This process could not say that it is running.")
        finally:
            connection.close()
