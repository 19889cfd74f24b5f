"""An event before it is stored, and after."""

import os
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import Any, Literal, TypeVar

import orjson
from pydantic import ValidationError

from sessions_app.log.registry import PAYLOAD_TYPES, Payload
from sessions_app.values import JsonObject

Origin = Literal["live", "imported", "forked"]
P = TypeVar("P", bound=Payload)

BLOB_KEY = "$blob"
"""In a stored payload: `{"sha256", "size"}` of the blob that holds the payload whole."""
REDACTED_KEY = "$redacted"
"""The first key of the tombstone that a redaction leaves in place of a payload."""
_TOMBSTONE_START = f'{{"{REDACTED_KEY}":'
_UNREAD: Any = object()

# An id is no secret, and asking the system for each one's randomness would double its cost.
_noise = Random()
if os.name == "posix":
    os.register_at_fork(after_in_child=_noise.seed)


def new_id() -> str:
    """A UUIDv7. Ids that sort by time keep inserts at the end of their index."""
    digits = (time.time_ns() // 1_000_000 << 72 | _noise.getrandbits(72)).to_bytes(15).hex()
    return f"{digits[:8]}-{digits[8:12]}-7{digits[12:15]}-8{digits[15:18]}-{digits[18:]}"


@dataclass(slots=True)
class Draft:
    body: Payload
    event_id: str = field(default_factory=new_id)
    cause: "Event | Draft | None" = None
    correlation_id: str | None = None
    """Inherited from `cause` when not given."""
    retry_count: int = 0
    run_id: str | None = None
    occurred_at: int | None = None
    keep_keys: Collection[str] = ()
    """Keys whose values look like secrets but are not."""
    inline_chars: int = 0
    """Raises the type's own limit, for an agent whose context shows more than that."""

    def __post_init__(self) -> None:
        if self.correlation_id is None and self.cause is not None:
            self.correlation_id = self.cause.correlation_id


@dataclass
class Event:
    """One stored fact. Fields are in the order of the table's columns."""

    seq: int
    event_id: str
    timestamp: int
    event_type: str
    version: int
    actor: str
    origin: Origin
    caused_by: str | None
    correlation_id: str | None
    retry_count: int
    run_id: str | None
    tokens: int
    occurred_at: int | None
    slot: str | None
    stored: str
    """The payload's canonical JSON."""

    # Kept by hand: `cached_property` costs as much as the parsing that it would save.
    _payload = _body = _UNREAD

    @property
    def payload(self) -> JsonObject:
        """The stored payload: only an excerpt, if there is a `blob`."""
        if self._payload is _UNREAD:
            self._payload = orjson.loads(self.stored)
        return self._payload

    @property
    def is_whole(self) -> bool:
        """Neither an excerpt nor a tombstone."""
        return "$" not in self.stored or not (self.blob or self.redacted)

    @property
    def blob(self) -> JsonObject | None:
        return self.payload.get(BLOB_KEY) if BLOB_KEY in self.stored else None

    @property
    def redacted(self) -> bool:
        return self.stored.startswith(_TOMBSTONE_START)

    @property
    def body(self) -> Payload | None:
        """The typed payload, or None when this installation does not know the type."""
        if self._body is _UNREAD:
            self._body = self._read_body()
        return self._body

    def _read_body(self) -> Payload | None:
        payload_type = PAYLOAD_TYPES.get(self.event_type)
        if payload_type is None or self.version > payload_type.version:
            return None
        try:
            if self.version == payload_type.version and self.is_whole:
                return payload_type.__pydantic_validator__.validate_json(self.stored)
            data = {k: v for k, v in self.payload.items() if k not in (BLOB_KEY, REDACTED_KEY)}
            if self.version < payload_type.version:
                data = payload_type.upgrade(data, self.version)
            return payload_type.model_validate(data)
        except ValidationError:
            return None

    def as_a(self, payload_type: type[P]) -> P:
        """The typed payload of an event whose type the caller knows."""
        if not isinstance(self.body, payload_type):
            raise TypeError(f"Event {self.seq} is not a readable {payload_type.__name__}.")
        return self.body

    @property
    def time(self) -> datetime:
        """When it happened, which for an imported or forked event is before it was stored."""
        return datetime.fromtimestamp((self.occurred_at or self.timestamp) / 1e9, UTC)
