"""Rewrites the parts of a message, in whoever's words, as the blocks that the protocols read."""

from collections import Counter
from typing import Any

from sessions_app.transfer.formats.transcript import ATTACHMENT
from sessions_app.values import JsonObject

_READ_AS_THEY_ARE = ("tool_use", "tool_result", "redacted_thinking", "input_audio", "document")
_ATTACHMENTS = ("file", "input_file", "image", "input_image", "audio", "video", "blob", "binary")
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")
_CALL_KEYS = {"id", "type", "index", "name", "function", "custom", *_ARGUMENT_KEYS}


def as_block(part: Any, notes: Counter[str]) -> Any:
    """One that is not understood stays as it is, to be shown as JSON, and is noted."""
    match part:
        case {"type": "thinking" | "reasoning"} | {"thought": True}:
            return {"type": "thinking", "thinking": _reasoning(part)}
        case str() | {"text": str()} | {"refusal": str()} | {"image_url": str() | {"url": str()}}:
            return part
        case {"type": kind} if kind in _READ_AS_THEY_ARE:
            return part
        case {"type": "image", "source": {"data": str()} | {"url": str()}}:
            return part
        case {"text": {"value": str(text)}}:
            return text
        case {"type": "text", "value": str(text)} | {"type": "text", "content": str(text)}:
            return text
        case {"type": "tool_call"}:
            return as_tool_use(part, notes)
        case {"functionCall": dict(call)} | {"function_call": dict(call)}:
            return as_tool_use(call, notes)
        case {"type": "tool_call_response"}:
            return _result(part)
        case {"functionResponse": dict(result)} | {"function_response": dict(result)}:
            return _result(result)
        case {"type": "image", "base64": str(data)} | {"modality": "image", "content": str(data)}:
            return {"image_url": f"data:;base64,{data}"}
        case {"type": "image", "url": str(url)} | {"modality": "image", "uri": str(url)}:
            return {"image_url": url}
        case {"type": kind} if kind in _ATTACHMENTS:
            return ATTACHMENT
    kind = part.get("type") if isinstance(part, dict) else None
    what = f"A part of the type {str(kind)[:40]!r}" if kind else "A part"
    notes[f"{what} was not understood, and is shown as JSON."] += 1
    return part


def as_call(given: Any, notes: Counter[str]) -> Any:
    """Return a call as Chat Completions has it, wherever it keeps its arguments."""
    function = given.get("function") or given if isinstance(given, dict) else None
    if not isinstance(function, dict) or "custom" in given:
        return given
    note_unknown_keys(given | function, _CALL_KEYS, "a call", notes)
    found = (each.get(key) for each in (function, given) for key in _ARGUMENT_KEYS)
    arguments = next((each for each in found if each is not None), None)
    return {"id": given.get("id"), "name": function.get("name"), "arguments": arguments}


def as_tool_use(given: JsonObject, notes: Counter[str]) -> JsonObject:
    return as_call(given, notes) | {"type": "tool_use"}


def note_unknown_keys(fields: JsonObject, known: set[str], of: str, notes: Counter[str]) -> None:
    for key in sorted(fields.keys() - known):
        if fields[key] not in (None, "", [], {}):
            notes[f"The key {key[:40]!r} of {of} was not kept."] += 1


def _reasoning(part: JsonObject) -> str:
    words = (part.get(key) for key in ("thinking", "reasoning", "text", "content"))
    summary = (each.get("text", "") for each in part.get("summary") or ())
    return next((each for each in words if isinstance(each, str)), "") or "\n\n".join(summary)


def _result(given: JsonObject) -> JsonObject:
    content = given.get("response", given.get("result"))
    return {"type": "tool_result", "tool_use_id": given.get("id"), "content": content}
