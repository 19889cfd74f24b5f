"""The stored tallies: one for each minute and hour, for each agent and for all together."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import orjson
from django.db import connection, transaction

from agents_app.analytics.tally import Tally
from agents_app.models import Rollup

ALL_AGENTS = "*"
MINUTE, HOUR = 60, 3600
MINUTES_KEPT_FOR = 2 * HOUR

Minutes = Mapping[tuple[str, int], Tally]
"""Tallies by agent and the start of a minute."""

_LOCK = 0x726F6C6C
_PLACE = "agent = %s AND span = %s AND start"


@contextmanager
def writing() -> Iterator[None]:
    """Open a transaction that excludes other writers, as a tally is read, changed and written."""
    with transaction.atomic():
        if connection.vendor == "postgresql":  # On SQLite, any transaction is the only one.
            with connection.cursor() as sql:
                sql.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        yield


def add(minutes: Minutes) -> None:
    """Merge tallies into the stored rollups. Call it inside `writing`.

    It runs after every step, so it uses SQL rather than the ORM.
    """
    oldest = int(time.time()) - MINUTES_KEPT_FOR
    rows: dict[tuple[str, int, int], Tally] = defaultdict(Tally)
    for (agent, start), tally in minutes.items():
        for name in (agent, ALL_AGENTS):
            rows[name, HOUR, start - start % HOUR].merge(tally)
            if start >= oldest:
                rows[name, MINUTE, start].merge(tally)

    with connection.cursor() as sql:
        for (agent, span, start), tally in rows.items():
            sql.execute(f"SELECT tally FROM rollup WHERE {_PLACE} = %s", [agent, span, start])
            if stored := sql.fetchone():
                tally.merge(Tally(orjson.loads(stored[0])))
            elif span == HOUR:
                sql.execute(f"DELETE FROM rollup WHERE {_PLACE} < %s", [agent, MINUTE, oldest])
            sql.execute(
                "INSERT INTO rollup (agent, span, start, tally) VALUES (%s, %s, %s, %s)"
                " ON CONFLICT (agent, span, start) DO UPDATE SET tally = excluded.tally",
                [agent, span, start, orjson.dumps(tally.values).decode()],
            )


def read(agent: str, span: int, since: int, until: int) -> Iterator[tuple[int, Tally]]:
    rows = Rollup.objects.filter(agent=agent, span=span, start__gte=since, start__lt=until)
    for start, stored in rows.values_list("start", "tally"):
        yield start, Tally(orjson.loads(stored))


def has_any_before(agent: str, start: int) -> bool:
    return Rollup.objects.filter(agent=agent, span=HOUR, start__lt=start).exists()
