"""Reads the log in another SQLite file than the console's, such as one that a restore replaced."""

import json
import sqlite3
from collections.abc import Iterator

from sessions_app.values import JsonObject


def hash_in(database: sqlite3.Connection, session_id: int, seq: int) -> str | None:
    query = "SELECT hash FROM event WHERE session_id = ? AND seq = ?"
    row = database.execute(query, (session_id, seq)).fetchone()
    return row[0].hex() if row else None


def payloads_in(database: sqlite3.Connection, session: str, after: int) -> Iterator[JsonObject]:
    """Yield the session's payloads in order, except for those that were archived."""
    query = """SELECT payload FROM event JOIN session ON session.id = session_id
        WHERE name = ? AND seq > ? AND payload IS NOT NULL ORDER BY seq"""
    return (json.loads(payload) for (payload,) in database.execute(query, (session, after)))
