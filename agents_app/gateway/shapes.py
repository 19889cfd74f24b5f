"""Stores a client's message without repeating its words, which the log has in other events.

A *shape* is the message's JSON, masked, with each piece that those events hold replaced by a
reference to it. So any message of any protocol can be rebuilt, unknown fields and all.

    {"$": [[0, 5, 9], "x"]}   a string: characters 5 to 9 of piece 0, and then "x"
    {"$": 2}                  piece 2, which is the arguments of a call
    {"$": "compact 2"}        those arguments as JSON text; or "spaced 2"
    {"$": {...}}              an object that has a key "$" of its own
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sessions_app.log.event import Event
from sessions_app.log.registry import REDACTED
from sessions_app.masking.mask import mask_value
from sessions_app.values import JsonObject, storable

SHORTEST_REFERENCE = 24
"""A shorter string takes less room than a reference to it."""
MAX_MISSES = 100
"""After failing to find so many parts of a text, the rest of it is stored as it is."""

_SEPARATORS = {"compact": (",", ":"), "spaced": (", ", ": ")}
_VOLATILE = re.compile(r"(?<!\w)([^\W\d]*+\d\w*+)")


def shape_of(message: JsonObject, events: Sequence[Event]) -> JsonObject:
    given = storable(without_binary(message))
    shape: JsonObject = _shaped(given, mask_value(given), _pieces(events))
    return shape


def filled(shape: JsonObject, events: Sequence[Event]) -> JsonObject:
    """Return the message that a shape stands for."""
    message: JsonObject = _filled(shape, _pieces(events))
    return message


def steady_part(text: str) -> list[str]:
    """Return a text less the words with digits in them, such as times, counters and hashes."""
    return _VOLATILE.split(text)[::2]


def without_binary(value: Any) -> Any:
    """Return a copy in which a note stands for each picture, sound or file that came inline."""
    if isinstance(value, list):
        return [without_binary(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: f"[{len(item):,} characters of inline data]"
        if _is_binary(value, key)
        else without_binary(item)
        for key, item in value.items()
    }


def binary_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [item] if _is_binary(value, key) else binary_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from binary_in(item)


def _is_binary(holder: JsonObject, key: str) -> bool:
    if not isinstance(text := holder[key], str):
        return False
    if key == "data":
        return holder.get("type") == "base64" or holder.keys() == {"data", "format"}
    if key == "result":
        return holder.get("type") == "image_generation_call"
    return key == "file_data" or (key in ("url", "image_url") and text.startswith("data:"))


def _pieces(events: Sequence[Event]) -> list[Any]:
    """List the long strings of the events, and the arguments of their calls, in order."""
    pieces = []

    def collect(value: Any) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                collect(item)
        elif isinstance(value, str) and len(value) >= SHORTEST_REFERENCE:
            pieces.append(value)

    for event in events:
        if "arguments" in event.payload:
            pieces.append(event.payload["arguments"])
        collect({key: value for key, value in event.payload.items() if key != "tools"})
    return pieces


def _shaped(given: Any, masked: Any, pieces: list[Any]) -> Any:
    if isinstance(masked, str):
        # A signature is logged as it came, although masking might have mistaken it for a secret.
        return _text(given if isinstance(given, str) and given in pieces else masked, pieces)
    if isinstance(masked, list):
        return [_shaped(*pair, pieces) for pair in zip(given, masked, strict=True)]
    if not isinstance(masked, dict):
        return masked
    if masked and (index := _place_of(masked, pieces)) is not None:
        return {"$": index}
    pairs = zip(masked, given.values(), masked.values(), strict=True)
    shape = {key: _shaped(original, item, pieces) for key, original, item in pairs}
    return {"$": shape} if "$" in shape else shape


def _place_of(arguments: JsonObject, pieces: list[Any]) -> int | None:
    same = (n for n, piece in enumerate(pieces) if piece == arguments)
    return next((n for n in same if json.dumps(pieces[n]) == json.dumps(arguments)), None)


def _text(text: str, pieces: list[Any]) -> Any:
    if len(text) < SHORTEST_REFERENCE:
        return text
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            if (start := piece.find(text)) >= 0:
                return {"$": [[index, start, start + len(text)]]}
        elif text.startswith("{"):
            for style in _SEPARATORS:
                if _as_json(piece, style) == text:
                    return {"$": f"{style} {index}"}
    source = next((n for n, piece in enumerate(pieces) if isinstance(piece, str)), None)
    return text if source is None else _spliced(text, source, pieces[source])


def _spliced(text: str, index: int, source: str) -> Any:
    """Refer to what a text shares with its source, as a prompt does whose clock has moved on."""
    parts: list[Any] = []
    cursor = misses = 0
    for word in filter(None, _VOLATILE.split(text)):
        is_next = source.startswith(word, cursor)
        if is_next and parts and isinstance(parts[-1], list):
            cursor = parts[-1][2] = cursor + len(word)
            continue
        may_search = len(word) >= SHORTEST_REFERENCE and misses < MAX_MISSES
        if (start := source.find(word, cursor) if may_search else -1) >= 0:
            parts.append([index, start, cursor := start + len(word)])
        else:
            misses += may_search
            parts.append(word)
    if not any(isinstance(part, list) for part in parts):
        return text
    runs = groupby(parts, lambda part: isinstance(part, str))
    return {"$": [each for is_new, run in runs for each in (["".join(run)] if is_new else run)]}


def _as_json(arguments: Any, style: str) -> str:
    return json.dumps(arguments, ensure_ascii=False, separators=_SEPARATORS[style])


def _filled(shape: Any, pieces: list[Any]) -> Any:
    if isinstance(shape, list):
        return [_filled(item, pieces) for item in shape]
    if not isinstance(shape, dict):
        return shape
    try:
        match shape.get("$"):
            case int(index):
                return pieces[index]
            case str(reference):
                style, place = reference.split()
                return _as_json(pieces[int(place)], style)
            case list(parts):
                return "".join(
                    p if isinstance(p, str) else pieces[p[0]][p[1] : p[2]] for p in parts
                )
    except (LookupError, TypeError, ValueError):
        return REDACTED
    return {key: _filled(item, pieces) for key, item in shape.get("$", shape).items()}
