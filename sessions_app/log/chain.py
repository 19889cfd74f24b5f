"""The hash chain.

It covers each envelope and a salted digest of the payload. It covers no session name and no
database key, so a log can be checked wherever it is taken, and a payload can be erased with its
salt while the chain still holds.
"""

from hashlib import sha256
from operator import attrgetter
from typing import Any

import orjson

ENVELOPE = (
    "seq",
    "event_id",
    "timestamp",
    "event_type",
    "version",
    "actor",
    "origin",
    "caused_by",
    "correlation_id",
    "retry_count",
    "run_id",
    "tokens",
    "occurred_at",
    "slot",
)
envelope = attrgetter(*ENVELOPE)
SALT_BYTES = 16


def payload_digest(salt: bytes, stored: str) -> bytes:
    return sha256(salt + stored.encode()).digest()


def link(previous: bytes, fields: tuple[Any, ...], digest: bytes) -> bytes:
    """The next hash of the chain, from the one before and an event's `envelope` and digest."""
    return sha256(previous + orjson.dumps(fields) + digest).digest()
