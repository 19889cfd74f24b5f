"""Turns what a server answers into the text and images of a tool result."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from mcp import types

from agents_app.tools.tool import Outcome, caption_of, too_large
from sessions_app.log.payloads.conversation import MAX_IMAGES, Image
from sessions_app.values import dumps, storable


def outcome_of(result: types.CallToolResult, max_bytes: int) -> Outcome:
    """Convert a result.

    Structured content that says more than the text goes to the log and rules.
    """
    images: list[Image] = []
    lines = []
    for block in result.content:
        image = _image_in(block) if len(images) < MAX_IMAGES else None
        images += [image] if image else []
        lines.append(caption_of(image) if image else _text_of(block))
    words = "\n".join(lines)
    data = storable(result.structured_content)
    if data is None or _repeats(data, words):
        outcome = Outcome(words or "The tool answered with no content.", result.is_error)
    elif not words:
        outcome = Outcome(dumps(data), result.is_error)
    else:
        # Python servers wrap a list in {"result": ...}, and give each item as a text block too.
        is_wrapped = isinstance(data, dict) and data.keys() == {"result"}
        shown = words if is_wrapped else f"{words}\n{dumps(data)}"
        outcome = Outcome(dumps(data), result.is_error, selected=shown)
    size = max(len(text.encode()) for text in (outcome.text, outcome.selected or ""))
    return too_large(max_bytes) if size > max_bytes else replace(outcome, images=tuple(images))


def _image_in(block: types.ContentBlock) -> Image | None:
    match block:
        case types.ImageContent():
            return Image.from_base64(block.data)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return Image.from_base64(resource.blob)
    return None


def _repeats(data: Any, words: str) -> bool:
    readings = [words]
    with suppress(orjson.JSONDecodeError):
        readings.append(orjson.loads(words))
    return any(data in (reading, {"result": reading}) for reading in readings)


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[Link to {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _left_out(str(resource.uri), resource.blob)
        case types.ImageContent() | types.AudioContent():
            return _left_out(block.mime_type, block.data)
    return f"[Content of the type {block.type} is not shown]"


def _left_out(label: str, base64: str) -> str:
    return f"[{label}: {len(base64.rstrip('=')) * 3 // 4:,} bytes of binary data, not shown]"
