"""Turns a payload into the text that is stored: masked, canonical, and small enough for a row."""

import binascii
from base64 import b64decode
from collections.abc import Collection
from datetime import datetime
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError

from sessions_app.errors import Invalid, TooLarge, explain
from sessions_app.log.event import BLOB_KEY, Draft, Event
from sessions_app.log.files import blobs
from sessions_app.log.payloads import IMAGE_SIGNATURES, Image
from sessions_app.log.payloads.conversation import MAX_IMAGE_BYTES
from sessions_app.log.registry import PAYLOAD_TYPES, Payload
from sessions_app.log.token_count import clip, estimate
from sessions_app.masking.mask import mask_text, mask_value
from sessions_app.messages import Block, Thinking
from sessions_app.values import JsonObject, dumps, storable, well_formed

MAX_PAYLOAD_CHARS = 16_000_000
EXCERPT_GAP = "\n[… the rest is in blob storage …]\n"


def pack(draft: Draft, actor: str) -> Event:
    """Mask and serialise a draft into an event with no `seq` yet, and write its blobs to disk."""
    body, kind = draft.body, type(draft.body)
    if PAYLOAD_TYPES.get(event_type := kind.event_type) is not kind:
        raise Invalid(f"The event type {event_type} is not registered.")
    data = stored_form(body, draft.keep_keys)
    limit = kind.inline_chars
    text = row_text(data, draft.inline_chars if limit and draft.inline_chars > limit else limit)

    # By position, in the order of the fields: keywords would make this call twice as slow.
    return Event(
        0,
        draft.event_id,
        0,
        event_type,
        kind.version,
        actor,
        "live",
        draft.cause.event_id if draft.cause else None,
        draft.correlation_id,
        draft.retry_count,
        draft.run_id,
        _count(body, data),
        draft.occurred_at,
        body.slot(),
        text,
    )


def row_text(data: JsonObject, limit: int | None) -> str:
    """The data's canonical JSON or, if a field passes `limit`, an excerpt that names a blob."""
    text = dumps(data)
    if len(text) > MAX_PAYLOAD_CHARS:
        raise TooLarge(f"A payload may hold at most {MAX_PAYLOAD_CHARS:,} characters.")
    if limit and len(text) > limit:
        excerpt = {name: _excerpt(value, limit) for name, value in data.items()}
        if excerpt != data:
            content = text.encode()
            return dumps(excerpt | {BLOB_KEY: {"sha256": blobs.put(content), "size": len(content)}})
    return text


def stored_form(record: BaseModel, keep_keys: Collection[str] = ()) -> JsonObject:
    """The record as masked JSON data, without the optional fields that it leaves empty."""
    if type(record) is Image:
        return {"media_type": record.media_type, "sha256": _store_image(record)}
    omitted, unmasked = _special_fields(type(record))
    data = {}
    for name, value in record.__dict__.items():
        if name in omitted and value == omitted[name]:
            continue
        data[name] = storable(value) if name in unmasked else _stored_value(value, keep_keys)
    return data


def _stored_value(value: Any, keep_keys: Collection[str]) -> Any:
    if isinstance(value, str):
        return mask_text(well_formed(value), keep_keys)
    if isinstance(value, BaseModel):
        return stored_form(value, keep_keys)
    if isinstance(value, tuple | list):
        return [_stored_value(item, keep_keys) for item in value]
    if isinstance(value, dict):
        return mask_value(storable(value), keep_keys)
    if isinstance(value, datetime):
        return value.isoformat()
    return storable(value)


@cache
def _special_fields(record_type: type[BaseModel]) -> tuple[dict[str, Any], Collection[str]]:
    """The empty defaults, which are not stored, and the fields that are not masked."""
    unmasked = (
        ("sealed",) if record_type in (Thinking, Block) else getattr(record_type, "unmasked", ())
    )
    spelled_out = getattr(record_type, "spelled_out", ())
    defaults = {
        name: field.get_default(call_default_factory=True)
        for name, field in record_type.model_fields.items()
        if not field.is_required() and name not in spelled_out
    }
    return {name: default for name, default in defaults.items() if not default}, unmasked


def _excerpt(value: Any, chars: int) -> Any:
    if isinstance(value, str):
        return clip(value, chars, EXCERPT_GAP)
    if not isinstance(value, dict | list) or len(text := dumps(value)) <= chars:
        return value
    return {"clipped": clip(text, chars, EXCERPT_GAP)} if isinstance(value, dict) else []


def _count(body: Payload, data: JsonObject) -> int:
    """Count the masked form, since that is what a model will read."""
    is_unchanged = data.items() <= body.__dict__.items()
    try:
        words = body if is_unchanged else type(body).model_validate(data)
    except ValidationError as error:
        raise Invalid(
            f"Once masked, the payload is not valid: {explain(error.errors())}"
        ) from error
    note = words.note()
    if note is not None:
        return estimate(note)
    return estimate(words.content()) if words.searchable or "text" in data else 0


def _store_image(image: Image) -> str:
    if not image.data:
        if not image.sha256 or not blobs.exists(image.sha256):
            raise Invalid("An image needs `data`, in base64.")
        return image.sha256
    if len(image.data) > MAX_IMAGE_BYTES * 4 // 3 + 4:
        raise TooLarge(f"An image may hold at most {MAX_IMAGE_BYTES:,} bytes.")
    try:
        content = b64decode("".join(image.data.split()), validate=True)
    except (binascii.Error, ValueError) as error:
        raise Invalid("An image's `data` is not valid base64.") from error
    if not content.startswith(IMAGE_SIGNATURES[image.media_type]):
        # A provider would refuse every later request that held this image.
        raise Invalid(f"An image's `data` is not {image.media_type}.")
    return blobs.put(content)
