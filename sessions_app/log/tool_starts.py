"""Finds live TOOL_STARTED events across sessions, by tool, actor, resource and time.

Three indexes are computed from the stored text, so no table can drift from the log. A query must
spell their expressions exactly, and a change to one needs a migration.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson
from django.db import connection

from sessions_app.log.chain import ENVELOPE
from sessions_app.log.event import Event
from sessions_app.log.files.segments import event_from
from sessions_app.values import dumps

_NAME_CHARS = 500
_STARTED = "event_type = 'TOOL_STARTED' AND origin = 'live'"
_TIME = '("timestamp" + 0)'
"""Not the bare column, or a planner could choose the index of all events by type and time."""
_IDENTITY = "coalesce(caused_by, event_id)"


class Period(NamedTuple):
    after: int
    through: int


def _position(text: str) -> str:
    return f"{'instr' if connection.vendor == 'sqlite' else 'strpos'}(payload, {text})"


def _tool() -> str:
    """The tool's name as JSON spells it. PostgreSQL's JSON functions would reject U+0000."""
    least, greatest = ("min", "max") if connection.vendor == "sqlite" else ("least", "greatest")
    start, end = _position("""'"tool":"'"""), _position("""'","effect":"'""")
    length = f"{least}({_NAME_CHARS}, {greatest}(0, {end} - {start} - 8))"
    return f"substr(payload, {start} + 8, {length})"


def _has_resources() -> str:
    return _position("""'"resources":["'""") + " > 0"


def index_definitions() -> dict[str, str]:
    return {
        "event_start_tool": f"({_tool()}, {_TIME}) WHERE {_STARTED}",
        "event_start_actor": f"(actor, {_tool()}, {_TIME}, caused_by) WHERE {_STARTED}",
        "event_start_resource": f"({_TIME}) WHERE {_STARTED} AND {_has_resources()}",
    }


def tool_keys(actor: str | None) -> dict[str, str | None]:
    """Map the key of each tool that the actor, or anyone, has started to its name.

    The name is None if it is too long for the index. This takes one lookup for each tool.
    """
    source, values = _source(actor)
    first = f"SELECT {_tool()} {source} AND {_tool()} >= '' ORDER BY 1 LIMIT 1"
    following = first.replace(">= ''", "> tools.name")
    query = (
        f"WITH RECURSIVE tools(name) AS (SELECT ({first})"
        f" UNION ALL SELECT ({following}) FROM tools WHERE name IS NOT NULL)"
        " SELECT name FROM tools WHERE name IS NOT NULL"
    )
    keys = (key for (key,) in _rows(query, [*values, *values]))
    return {key: orjson.loads(f'"{key}"') if len(key) < _NAME_CHARS else None for key in keys}


def count_starts(actor: str, key: str, period: Period, ignored: Collection[str], most: int) -> int:
    """Count the actor's calls to a tool, up to `most`. One that was started twice counts once."""
    source, values = _source(actor)
    where, bounds = _within(period, ignored)
    starts = f"SELECT {_IDENTITY} AS id {source} AND {_tool()} = %s AND {where} ORDER BY {_TIME}"
    query = f"SELECT count(*), count(DISTINCT id) FROM ({starts} LIMIT %s) AS starts"
    limit = min(most, 2**60)
    while True:  # Under a limit on distinct rows, PostgreSQL would still read them all.
        [(rows, calls)] = _rows(query, [*values, key, *bounds, limit])
        if rows < limit or calls >= most:
            return min(int(calls), most)
        limit *= 2


def newest_starts(
    actor: str | None, key: str, period: Period, ignored: Collection[str], most: int
) -> list[Event]:
    """Return the newest starts of a tool, by the actor or by anyone."""
    source, values = _source(actor)
    return _newest(f"{source} AND {_tool()} = %s", [*values, key], period, ignored, most)


def newest_mentioning(
    resources: Sequence[str], period: Period, ignored: Collection[str], most: int
) -> list[Event]:
    """Return the newest starts that name some resource, and have one of these in their payload."""
    mentions = " OR ".join([f"{_position('%s')} > 0"] * len(resources))
    source = f"{_through('event_start_resource')} AND {_has_resources()} AND ({mentions})"
    return _newest(source, [dumps(each) for each in resources], period, ignored, most)


def _source(actor: str | None) -> tuple[str, list[Any]]:
    if actor is None:
        return _through("event_start_tool"), []
    return f"{_through('event_start_actor')} AND actor = %s", [actor]


def _through(index: str) -> str:
    hint = f"INDEXED BY {index}" if connection.vendor == "sqlite" else ""
    return f"FROM event {hint} WHERE {_STARTED}"


def _within(period: Period, ignored: Collection[str]) -> tuple[str, list[Any]]:
    where = f"{_TIME} > %s AND {_TIME} <= %s"
    if ignored:
        where += f" AND {_IDENTITY} NOT IN ({', '.join(['%s'] * len(ignored))})"
    return where, [max(period.after, 0), period.through, *ignored]


def _newest(
    source: str, values: list[Any], period: Period, ignored: Collection[str], most: int
) -> list[Event]:
    where, bounds = _within(period, ignored)
    columns = ", ".join(f"event.{name}" for name in ("session_id", *ENVELOPE, "payload"))
    query = f"SELECT {columns} {source} AND {where} ORDER BY {_TIME} DESC LIMIT {most:d}"
    return [event_from(row[0], row[1:]) for row in _rows(query, [*values, *bounds])]


def _rows(query: str, values: list[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, values)
        return list(cursor.fetchall())
