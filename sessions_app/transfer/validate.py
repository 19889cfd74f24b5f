"""Lets in events that another log wrote, without believing any of their derived fields.

Each payload is validated, masked and packed afresh, so its slot, tokens and blobs are this
console's own work. What remains to check is what it says about other events.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from sessions_app.context.rebuild import has_sound_inputs
from sessions_app.errors import Invalid, explain
from sessions_app.log.event import BLOB_KEY, REDACTED_KEY, Draft, Event
from sessions_app.log.packing import pack, row_text
from sessions_app.log.payloads import Checkpoint, Feedback, ModelCall, Observation, UserMsg
from sessions_app.log.payloads.conversation import images_in
from sessions_app.log.registry import PAYLOAD_TYPES, Payload
from sessions_app.log.schemas import Identifier
from sessions_app.log.tombstones import tombstone
from sessions_app.masking.mask import mask_text, mask_value
from sessions_app.transfer.staging import StagedSession
from sessions_app.values import JsonObject, storable

MAX_NUMBER = 2**40
MAX_IN_FORCE = 500
NOT_REBUILDABLE = 0
"""The `projection` of a model call whose request this log cannot give back exactly."""
REFERENCES = {"built_at", "through", "previous", "in_force", "first", "last", "base", "stop"}
"""The fields, in any type, that count earlier events. They bound what a rebuild has to read."""

_OWN_ID = re.compile(r"[\w.:-]{0,200}")
_FOREIGN_IDS = ("call_id", "provider_id")


def _without_credential(text: str) -> str:
    name = text.removeprefix("token:")  # The actor `token:ci` reads like a key and its secret.
    if mask_text(name) != name:
        raise ValueError("An id must not hold a credential")
    return text


Id = Annotated[Identifier, AfterValidator(_without_credential)]
Nanoseconds = Annotated[int, Field(ge=0, lt=2**63)]


class Envelope(BaseModel):
    """What an event keeps from its source."""

    event_id: Id
    event_type: str = Field(pattern=r"^[A-Z][A-Z0-9_]{0,63}$")
    version: int = Field(ge=1, lt=2**15)
    actor: Id
    caused_by: Id | None
    correlation_id: Id | None
    retry_count: int = Field(ge=0, le=1_000_000)
    run_id: Id | None
    occurred_at: Nanoseconds | None
    tokens: int = Field(0, ge=0, lt=2**31)
    slot: Id | None = None
    """With `tokens`, used only for a type that is unknown here, which no context holds."""


class EventValidator:
    """Validates the events of one session, in order, and stages them."""

    def __init__(self, arrival: StagedSession, *, is_exact: bool) -> None:
        self.arrival = arrival
        self.is_exact = is_exact
        """Whether every event so far is known to be as it was at the source."""
        self._slots: set[str] = set()
        self._is_input = bytearray(1)
        """By `seq`. A set of them would take sixty times the memory."""

    def admit(self, envelope: Envelope, payload: JsonObject, inline_chars: int = 0) -> Event:
        seq = len(self.arrival.events) + 1
        if self.arrival.scratch.count(f"{self.arrival.events.number} {envelope.event_id}") > 1:
            raise Invalid(f"The event id {envelope.event_id!r} is used twice")
        if BLOB_KEY in payload:
            raise Invalid("The payload is only an excerpt. Export the session again")

        is_redacted = REDACTED_KEY in payload
        payload = {key: value for key, value in payload.items() if key != REDACTED_KEY}
        body = _body(envelope, storable(payload), is_redacted)
        if body is None:
            stored = row_text(mask_value(storable(payload)), inline_chars or Payload.inline_chars)
            event = Event(seq, timestamp=0, origin="imported", stored=stored, **dict(envelope))
        else:
            _check_values(body)
            self._check_references(body, seq)
            if isinstance(body, ModelCall) and not (self.is_exact and has_sound_inputs(body)):
                body = body.model_copy(update={"projection": NOT_REBUILDABLE})
            kept = envelope.model_dump(exclude={"version", "tokens", "slot"})
            event = replace(pack(Draft(body, inline_chars=inline_chars), envelope.actor), **kept)
        if is_redacted:
            event = replace(event, stored=tombstone(event), tokens=envelope.tokens)
        self._fill(event.slot, empties=is_redacted or bool(body and body.empties_slot()))
        self._is_input.append(isinstance(body, Feedback | UserMsg | Observation))
        self.arrival.add(event)
        return event

    def _check_references(self, body: Payload, seq: int) -> None:
        """Refuse a reference to a later event, which could hide events or break a request."""
        if isinstance(body, Checkpoint):
            if len(body.in_force or ()) + len(body.unseen) > 2 * MAX_IN_FORCE:
                raise Invalid(f"A checkpoint may name at most {2 * MAX_IN_FORCE:,} events")
            if not all(0 < each < seq and self._is_input[each] for each in body.unseen):
                raise Invalid("`unseen` may name only earlier input")
        for name, value in _typed_values(body):
            if name in REFERENCES and isinstance(value, int) and value >= seq:
                raise Invalid(f"payload.{name}: Event {value} does not precede this one")

    def _fill(self, slot: str | None, *, empties: bool) -> None:
        if slot is not None:
            (self._slots.discard if empties else self._slots.add)(slot)
        if len(self._slots) > MAX_IN_FORCE:
            raise Invalid(f"At most {MAX_IN_FORCE} standing orders and the like may be in force")


def _body(envelope: Envelope, payload: JsonObject, is_redacted: bool) -> Payload | None:
    """Validate a payload. Return None for a type or version that this console does not know."""
    payload_type = PAYLOAD_TYPES.get(envelope.event_type)
    if payload_type is None or envelope.version > payload_type.version:
        return None
    if envelope.version < payload_type.version:
        payload = payload_type.upgrade(payload, envelope.version)
    try:
        body = payload_type.model_validate(payload)
    except ValidationError as error:
        if is_redacted:
            return None  # Not every type can be valid without its words.
        raise Invalid(explain(error.errors(), "payload")) from error
    # By its digest alone, a file could claim an image of any other session.
    if not all(image.data for image in images_in(body)):
        raise Invalid("An image needs `data`, in base64")
    return body


def _check_values(body: Payload) -> None:
    """Refuse numbers, times and ids that pages could not do sums with, or make addresses of."""
    for name, value in _typed_values(body):
        if isinstance(value, int | float) and not 0 <= value < MAX_NUMBER:
            raise Invalid(f"payload.{name}: Expected a number from 0 to {MAX_NUMBER:,}")
        if isinstance(value, datetime) and not 1970 <= value.year <= 9998:
            raise Invalid(f"payload.{name}: Expected a time from 1970 to 9998")
        is_id = isinstance(value, str) and name.endswith("_id") and name not in _FOREIGN_IDS
        if is_id and not _OWN_ID.fullmatch(value):
            raise Invalid(f"payload.{name}: Expected up to 200 letters, digits or . _ - :")


def _typed_values(record: BaseModel) -> Iterator[tuple[str, Any]]:
    for name, value in record.__dict__.items():
        for item in value if isinstance(value, tuple) else (value,):
            yield from _typed_values(item) if isinstance(item, BaseModel) else [(name, item)]
