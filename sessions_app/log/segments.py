"""Segments: the files that hold archived payloads, and the events that are read from them."""

import gzip
import secrets
from collections.abc import Mapping
from dataclasses import astuple
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from django.db import connection

from sessions_app.log.event import Event
from sessions_app.log.stores import ARCHIVE, Damaged

HEADER = {"format": "harness-segment", "version": 1}
CACHED_SEGMENTS = 16

_WHEREABOUTS = """
    SELECT event.payload, event.salt, segment.name, segment.sha256 FROM event
    LEFT JOIN sessions_app_segment segment ON segment.id = event.segment_id
    WHERE event.session_id = %s AND event.seq = %s"""


class Salted(NamedTuple):
    """What leaves a row when it is archived."""

    stored: str
    salt: bytes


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
        return fetch(self._session_id, self.seq).stored

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and astuple(self) == astuple(other)


def new_name(session_id: int, first_seq: int) -> str:
    """No name is used twice, so a file never changes."""
    return f"segments/{session_id}/{first_seq:012d}-{secrets.token_hex(8)}.jsonl.gz"


def encode(payloads: Mapping[int, Salted]) -> bytes:
    lines = (
        {"seq": seq, "salt": salt.hex(), "payload": stored}
        for seq, (stored, salt) in payloads.items()
    )
    text = b"".join(orjson.dumps(line) + b"\n" for line in (HEADER, *lines))
    return gzip.compress(text, compresslevel=6, mtime=0)


def decode(content: bytes) -> dict[int, Salted]:
    _, *lines = map(orjson.loads, gzip.decompress(content).splitlines())
    return {line["seq"]: Salted(line["payload"], bytes.fromhex(line["salt"])) for line in lines}


@lru_cache(maxsize=CACHED_SEGMENTS)
def load(name: str, checksum: str) -> Mapping[int, Salted]:
    content = ARCHIVE.read(name)
    if content is None:
        raise Damaged(f"The segment {name} is missing from the archive.")
    if sha256(content).hexdigest() != checksum:
        raise Damaged(f"The segment {name} has been altered.")
    return decode(content)


def fetch(session_id: int, seq: int) -> Salted:
    """An event's payload and salt, from wherever they are by now."""
    tried = None
    while True:
        with connection.cursor() as cursor:
            cursor.execute(_WHEREABOUTS, [session_id, seq])
            stored, salt, name, checksum = cursor.fetchone()
        if stored is not None:
            return Salted(stored, bytes(salt))
        try:
            if name is None or seq not in (payloads := load(name, checksum)):
                raise Damaged(f"No segment holds the payload of event {seq}.")
            return payloads[seq]
        except Damaged:
            if name == tried:  # Otherwise a redaction may just have replaced the file.
                raise
            tried = name
