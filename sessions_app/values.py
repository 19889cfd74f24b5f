"""The one JSON text of a value: compact UTF-8, with keys in the order given."""

import json
import math
import re
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict

from sessions_app.errors import Invalid, TooLarge

MAX_DEPTH = 64


def dumps(value: Any) -> str:
    return orjson.dumps(value).decode()


def as_sent(value: Any) -> bytes:
    """Encode JSON that someone else wrote, losing nothing of it."""
    try:
        return orjson.dumps(value)
    except TypeError:  # Half a surrogate pair, or an integer of over 64 bits.
        return json.dumps(value).encode()


def well_formed(text: str) -> str:
    """Replace half a surrogate pair, which no database, page or provider accepts, with U+FFFD."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def storable(value: Any, depth: int = 0) -> Any:
    """Return `value` in a form that survives a round trip through JSON on every database."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict | list | tuple):
        if depth >= MAX_DEPTH:
            raise Invalid(f"A payload may be nested at most {MAX_DEPTH} levels deep.")
        if isinstance(value, dict):
            return {well_formed(str(key)): storable(item, depth + 1) for key, item in value.items()}
        return [storable(item, depth + 1) for item in value]
    # JSON readers would round or refuse these numbers; as text they keep every digit.
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


JsonObject = dict[str, Any]


class Value(BaseModel):
    """An immutable record that can be stored inside an event."""

    model_config = ConfigDict(frozen=True, extra="forbid")


MAX_MESSAGE_CHARS = 1_000_000


def checked_message(text: str) -> str:
    if len(text) > MAX_MESSAGE_CHARS:
        raise TooLarge(f"A message may hold at most {MAX_MESSAGE_CHARS:,} characters.")
    if not text.strip():
        raise Invalid("The message is empty.")
    return well_formed(text)


_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Spell out the characters that would command a terminal rather than show in it."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))
