"""A stand-in for a harsh BPE tokenizer, which shares nothing with the product's estimator."""

import json
import math
import re

TOKENS_PER_MESSAGE = 4
TOKENS_PER_PICTURE = 800

PIECE = re.compile(
    r"(?P<dense>[A-Za-z0-9+/=]{24,})"
    r"|(?P<word> ?[A-Za-z]+)"
    r"|(?P<foreign>[^\x00-\x7f]+)"
    r"|(?P<digits>[0-9]+)"
    r"|(?P<space>\s+(?= )|\s)"
    r"|(?P<marks>[!-/:-@\[-`{-~]+ ?|.)"
)
CHARACTERS_PER_TOKEN = {
    "dense": 1.35,
    "word": 8,
    "foreign": 0.5,
    "digits": 1.5,
    "space": 8,
    "marks": 3,
}


def count_text(text):
    """Characters per token: about 4 for prose, 2.3 for JSON, 1.35 for base64, 0.5 for Chinese."""
    return sum(
        math.ceil(len(piece[0]) / CHARACTERS_PER_TOKEN[piece.lastgroup])
        for piece in PIECE.finditer(text)
    )


def default_counter(body):
    """The input tokens of a request in any protocol."""
    messages = body.get("messages") or body.get("input", [])
    return (
        TOKENS_PER_MESSAGE * len(messages)
        + _count_content(body.get("system") or body.get("instructions"))
        + _count_content(messages)
        + sum(count_text(json.dumps(tool, ensure_ascii=False)) for tool in body.get("tools", []))
    )


def _count_content(value):
    match value:
        case str():
            return count_text(value)
        case list():
            return sum(map(_count_content, value))
        case {"type": "image" | "image_url" | "input_image"}:
            return TOKENS_PER_PICTURE
        case {"type": "tool_use", "name": name, "input": arguments}:
            return count_text(name + json.dumps(arguments, ensure_ascii=False))
        case dict():
            unread = {"role", "type", "id", "tool_call_id", "tool_use_id", "signature"}
            unread |= {"call_id", "status", "encrypted_content"}
            return sum(_count_content(part) for key, part in value.items() if key not in unread)
    return 0
