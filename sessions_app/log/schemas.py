"""Events in the JSON form that clients send and receive."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from sessions_app.errors import Invalid, explain
from sessions_app.log.event import Draft, Event, new_id
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Damaged
from sessions_app.log.registry import PAYLOAD_TYPES
from sessions_app.log.withheld import Withheld
from sessions_app.masking.mask import mask_text
from sessions_app.values import JsonObject

Identifier = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]

SET_BY_THE_SERVER = {"seq", "tokens", "version", "actor", "origin", "caused_by", "blob", "withheld"}
"""Ignored on input, so that an event which was read can be posted again."""
_PLAIN_KEYS = {"event_type", "payload", "event_id", "run_id", "metadata", "timestamp", "session"}


def _either(snake: str, camel: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(snake, camel), **options)


class Metadata(BaseModel):
    # Frozen, or pydantic would copy the default for every event.
    model_config = ConfigDict(extra="forbid", frozen=True)

    correlation_id: Identifier | None = _either("correlation_id", "correlationId", default=None)
    retry_count: int = _either("retry_count", "retryCount", default=0, ge=0, le=1_000_000)


class PostedEvent(BaseModel):
    model_config = ConfigDict(extra="forbid")

    event_type: str = _either("event_type", "eventType")
    payload: JsonObject
    event_id: Identifier | None = _either("event_id", "eventId", default=None)
    run_id: Identifier | None = _either("run_id", "runId", default=None)
    metadata: Metadata = Metadata()
    timestamp: int | None = Field(None, description="When it happened; stored as `occurred_at`.")

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, data: Any) -> Any:
        if not isinstance(data, dict) or (data.keys() <= _PLAIN_KEYS and None not in data.values()):
            return data
        given = {key: value for key, value in data.items() if value is not None}
        if "occurred_at" in given:
            given["timestamp"] = given.pop("occurred_at")
        for key in given.keys() & {"correlation_id", "correlationId", "retry_count", "retryCount"}:
            if isinstance(metadata := given.get("metadata", {}), dict):
                given["metadata"] = metadata | {key: given.pop(key)}
        return {key: value for key, value in given.items() if key not in SET_BY_THE_SERVER}

    @field_validator("timestamp", mode="before")
    @classmethod
    def _in_nanoseconds(cls, value: Any) -> int:
        return nanoseconds(value)

    def draft(self, place: str) -> Draft:
        """Check the payload against its type. `place` names this event in an error."""
        payload_type = PAYLOAD_TYPES.get(self.event_type)
        if payload_type is None or not payload_type.postable:
            known = ", ".join(sorted(name for name, t in PAYLOAD_TYPES.items() if t.postable))
            raise Invalid(f"{place}.event_type: {self.event_type[:64]!r} is not one of {known}")
        if unknown := self.payload.keys() - payload_type.postable:
            fields = ", ".join(sorted(payload_type.postable))
            raise Invalid(f"{place}.payload.{min(unknown)[:64]}: Unknown key; use {fields}")
        try:
            body = payload_type.model_validate(self.payload)
        except ValidationError as error:
            raise Invalid(explain(error.errors(), f"{place}.payload")) from error

        for name in (self.event_id, self.run_id, self.metadata.correlation_id):
            check_id(name, place)
        return Draft(
            body,
            event_id=self.event_id or new_id(),
            correlation_id=self.metadata.correlation_id,
            retry_count=self.metadata.retry_count,
            run_id=self.run_id,
            occurred_at=self.timestamp,
        )


def check_id(name: str | None, place: str) -> None:
    """Refuse an id that contains a credential: the envelope can be neither masked nor redacted."""
    if name and mask_text(name) != name:
        raise Invalid(f"{place}: An id must not hold a credential")


def nanoseconds(value: Any) -> int:
    """Read a time in ISO 8601, or in seconds, milli-, micro- or nanoseconds since the epoch."""
    problem = ValueError("Expected an ISO 8601 time, or a time since the epoch, from 1970 to 2262")
    if isinstance(value, bool) or not isinstance(value, str | int | float) or len(str(value)) > 64:
        raise problem
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            raise problem from None
        moment = moment.replace(tzinfo=moment.tzinfo or UTC)
        result = (moment - _EPOCH) // timedelta(microseconds=1) * 1000
    else:
        if not number.is_finite() or not 0 <= number < 2**63:
            raise problem from None
        # Since 1973 the four units have not overlapped.
        unit = next((10**power for power in (9, 6, 3) if number < 10 ** (20 - power)), 1)
        result = int(number * unit)
    if not 0 <= result < 2**63:
        raise problem
    return result


_EPOCH = datetime.fromtimestamp(0, UTC)


class ServedEvent(BaseModel):
    event_id: str
    seq: int
    timestamp: str = Field(description="Nanoseconds since the epoch.")
    event_type: str
    payload: JsonObject
    metadata: JsonObject
    run_id: str | None
    tokens: int
    version: int
    actor: str
    origin: str
    caused_by: str | None
    occurred_at: str | None
    blob: JsonObject | None = Field(description="Where a large payload is kept.")
    withheld: bool = Field(description="You may not read this event, so its payload is left out.")


def served(event: Event) -> ServedEvent:
    """The event with its payload whole. If its blob is damaged, the excerpt is served."""
    try:
        payload = blobs.whole(event).payload
    except Damaged:
        payload = event.payload
    return ServedEvent.model_construct(
        event_id=event.event_id,
        seq=event.seq,
        timestamp=str(event.timestamp),
        event_type=event.event_type,
        payload=payload,
        metadata={"correlation_id": event.correlation_id, "retry_count": event.retry_count},
        run_id=event.run_id,
        tokens=event.tokens,
        version=event.version,
        actor=event.actor,
        origin=event.origin,
        caused_by=event.caused_by,
        occurred_at=None if event.occurred_at is None else str(event.occurred_at),
        blob=event.blob,
        withheld=isinstance(event, Withheld),
    )


Seq = Annotated[int, Field(ge=0, lt=2**63)]
