"""Takes PostgreSQL's locks away from a process that has frozen, or whose host has vanished.

A lease expires by itself, but a row lock lasts as long as its connection. PostgreSQL's own
`idle_in_transaction_session_timeout` would miss a process that froze in a pipeline or a COPY, and
would end slow transactions that are in nobody's way.
"""

import logging

from django.conf import settings
from django.db import connection

from sessions_app.work.leases import winding_down

logger = logging.getLogger(__name__)

_END_STALLED = """
    WITH stalled AS MATERIALIZED (
        SELECT pid FROM pg_stat_activity
        WHERE (datname, usename, application_name)
              = (current_database(), session_user, current_setting('application_name'))
          AND wait_event_type = 'Client'
          AND state_change < now() - make_interval(secs => %s)
          AND pid IN (
              SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
              WHERE wait_event_type = 'Lock'
          )
    )
    SELECT pid FROM stalled WHERE pg_terminate_backend(pid)
"""


def end_stalled_transactions() -> int:
    """Roll back this console's transactions that block another, and are silent for a lease."""
    with connection.cursor() as cursor:
        cursor.execute(_END_STALLED, [settings.HARNESS_LEASE_SECONDS])
        ended = cursor.fetchall()
    for (pid,) in ended:
        logger.warning("Ended PostgreSQL's backend %s, which stalled while holding locks.", pid)
    return len(ended)


def watch_for_stalls() -> None:
    """Keep ending stalled transactions. It needs its own thread, since any other may be blocked."""
    if connection.vendor != "postgresql":
        return
    while not winding_down.wait(settings.HARNESS_LEASE_SECONDS / 4):
        try:
            end_stalled_transactions()
        except Exception as error:
            logger.warning("Could not look for stalled transactions: %r", error)
        finally:
            connection.close()
