"""Segments: the files that hold archived payloads, and the events that are read from them."""

import gzip
import secrets
from collections.abc import Mapping
from dataclasses import astuple
from functools import lru_cache
from hashlib import sha256
from typing import Any

import orjson
from django.db import connection
from django.utils.functional import cached_property  # Python's makes all threads wait for one.

from sessions_app.log.event import Event
from sessions_app.log.files.stores import ARCHIVE, Damaged

Key = int | tuple[int, int]
"""A payload's `seq`. In a file that several sessions share, its session's key comes first."""

HEADER = {"format": "harness-segment", "version": 1}
SHARED = "segments/shared/"
CACHED_SEGMENTS = 16

_LOCATION = """
    SELECT event.payload, segment.name, segment.sha256 FROM event
    LEFT JOIN sessions_app_segment segment ON segment.id = event.segment_id
    WHERE event.session_id = %s AND event.seq = %s"""


class ArchivedEvent(Event):
    """Fetches its payload when that is first used, so passing over it never touches the archive."""

    _session_id: int

    @classmethod
    def of(cls, session_id: int, row: tuple[Any, ...]) -> "ArchivedEvent":
        event = cls(*row)
        event._session_id = session_id
        del event.stored
        return event

    @cached_property
    def stored(self) -> str:  # type: ignore[override]
        return fetch(self._session_id, self.seq)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and astuple(self) == astuple(other)


def event_from(session_id: int, row: tuple[Any, ...]) -> Event:
    """Build an event from its envelope's values and its payload, which is None if archived."""
    return Event(*row) if row[-1] is not None else ArchivedEvent.of(session_id, row)


def new_name(session_id: int, first_seq: int) -> str:
    """A name for a new segment. None is used twice, so a file never changes."""
    return f"segments/{session_id}/{first_seq:012d}-{secrets.token_hex(8)}.jsonl.gz"


def new_shared_name() -> str:
    return f"{SHARED}{secrets.token_hex(12)}.jsonl.gz"


def key_in(name: str, session_id: int, seq: int) -> Key:
    return (session_id, seq) if name.startswith(SHARED) else seq


def encode(payloads: Mapping[Key, str]) -> bytes:
    """Write payloads as gzipped JSON Lines: each as a string, since its exact text was hashed."""
    lines = [_line(key, payloads[key]) for key in sorted(payloads)]
    header = HEADER | {"version": 2} if lines and "session" in lines[0] else HEADER
    text = b"".join(orjson.dumps(line) + b"\n" for line in (header, *lines))
    return gzip.compress(text, compresslevel=6, mtime=0)


def _line(key: Key, payload: str) -> dict[str, int | str]:
    if isinstance(key, int):
        return {"seq": key, "payload": payload}
    return {"session": key[0], "seq": key[1], "payload": payload}


def decode(content: bytes) -> dict[Key, str]:
    _, *lines = map(orjson.loads, gzip.decompress(content).splitlines())
    return {
        (line["session"], line["seq"]) if "session" in line else line["seq"]: line["payload"]
        for line in lines
    }


@lru_cache(maxsize=CACHED_SEGMENTS)
def load(name: str, checksum: str) -> Mapping[Key, str]:
    content = ARCHIVE.read(name)
    if content is None:
        raise Damaged(f"The segment {name} is missing from the archive.")
    if sha256(content).hexdigest() != checksum:
        raise Damaged(f"The segment {name} has been altered.")
    return decode(content)


def fetch(session_id: int, seq: int) -> str:
    """An event's payload, from wherever it is by now."""
    tried = None
    while True:
        with connection.cursor() as cursor:
            cursor.execute(_LOCATION, [session_id, seq])
            stored, name, checksum = cursor.fetchone()
        if stored is not None:
            return str(stored)
        try:
            if name and (payload := load(name, checksum).get(key_in(name, session_id, seq))):
                return payload
            raise Damaged(f"No segment holds the payload of event {seq}.")
        except Damaged:
            if name == tried:  # Otherwise a redaction may just have replaced the file.
                raise
            tried = name
