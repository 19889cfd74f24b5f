"""Messages of Chat Completions or of Anthropic's API, to which the other formats are reduced."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from sessions_app.errors import Invalid
from sessions_app.llm.protocols.anthropic import parse as anthropic
from sessions_app.llm.protocols.chat_completions import parse
from sessions_app.log.files.scratch import Spool
from sessions_app.log.payloads import Instructions, ToolResult
from sessions_app.log.registry import Payload
from sessions_app.transfer.formats import parts
from sessions_app.transfer.formats.transcript import (
    TIME_KEYS,
    Content,
    Message,
    Reading,
    Transcript,
    expecting,
    model_call,
    time_of,
)
from sessions_app.transfer.json_file import JsonValue, blaming, items_of, without_spools
from sessions_app.values import JsonObject

ReadMessage = Callable[[int, Any, Counter[str]], Message]

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_FRAME_KEYS = ("messages", "system", "tools", "functions")
_CONTENT_KEYS = ("content", "parts", "message", "text", "value")
_MESSAGE_KEYS = {
    *("role", "content", "tool_calls", "tool_call_id", "function_call", "refusal", "type"),
    *("reasoning", "reasoning_content", "reasoning_details", "is_error", "usage", *TIME_KEYS),
}


def is_document(fields: JsonObject) -> bool:
    return "messages" in fields


def read_message(line: int, given: Any, notes: Counter[str]) -> Message:
    if not isinstance(given, dict):
        raise Invalid("A message is an object with a `role`")
    message = _with_content(given)
    message["role"] = role = role_of(message)
    known = _MESSAGE_KEYS | ({"model"} if message.get("usage") else set())
    # A result's `name` repeats that of its call.
    known |= {"name", "status"} if role in ("tool", "function") else set()
    parts.note_unknown_keys(message, known, "a message", notes)
    step = model_call(message.get("model"), message["usage"]) if message.get("usage") else None
    return Message(line, payloads_of(message, notes), time_of(message), step=step)


def read(
    record: JsonValue, reading: Reading, read_one: ReadMessage = read_message
) -> Iterator[Transcript]:
    """Read an object with `messages`. `read_one` reads a message of another format."""
    line, given = record
    fields, messages = without_spools(given | {"messages": None}), given["messages"]
    with blaming(line):
        if not isinstance(messages, list | Spool) or not len(messages):
            raise Invalid("`messages` must be a list with at least one message")
        opening = Message(line, frame_of(fields, reading.notes), time_of(fields))

    def read_all() -> Iterator[Message]:
        yield opening
        for number, (at, message) in enumerate(items_of(messages, line), 1):
            with expecting(at, f"Message {number}"):
                yield read_one(at, message, reading.notes)

    details = {key: value for key, value in fields.items() if key not in _FRAME_KEYS}
    identity = Content(fields, messages)
    yield Transcript(line, "chat", identity, read_all(), user=fields.get("user"), details=details)


def frame_of(fields: JsonObject, notes: Counter[str]) -> list[Payload]:
    """Return the instructions that `system` and `tools` amount to."""
    tools = parse.tools_of({key: decoded(fields.get(key)) for key in ("tools", "functions")})
    system = fields.get("system")
    said = payloads_of({"role": "system", "content": system}, notes) if system else []
    return [*said, Instructions(text="", tools=tools)] if tools else said


def payloads_of(given: JsonObject, notes: Counter[str]) -> list[Payload]:
    """Return what a message says, be its parts and calls in any of the usual forms."""
    message, content = dict(given), given.get("content")
    if message["role"] in ("tool", "function"):
        return _result(message)
    if isinstance(content, list | dict):
        listed = content if isinstance(content, list) else [content]
        message["content"] = [parts.as_block(part, notes) for part in listed]
    if isinstance(calls := decoded(message.get("tool_calls")), list):
        message["tool_calls"] = [parts.as_call(call, notes) for call in calls]
    if not anthropic.is_anthropic(message):
        return parse.payloads_of(message)

    # Libraries put calls and reasoning beside the blocks, whether or not those repeat them.
    blocks = message["content"]
    used = [block.get("id") for block in blocks if _is_a(block, "tool_use")]
    beside = (call for call in message.get("tool_calls") or () if call.get("id") not in used)
    blocks += [call | {"type": "tool_use"} for call in beside]
    thought = message.get("reasoning_content") or message.get("reasoning")
    if thought and not any(_is_a(block, "thinking") for block in blocks):
        blocks.append({"type": "thinking", "thinking": thought})
    return anthropic.payloads_of(message)


def failed(payloads: list[Payload]) -> list[Payload]:
    """Return the payloads, with their results marked as errors."""
    return [
        each.model_copy(update={"is_error": True}) if isinstance(each, ToolResult) else each
        for each in payloads
    ]


def decoded(value: Any) -> Any:
    """Data sets often hold a list or an object as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


def _result(message: JsonObject) -> list[Payload]:
    """Read a tool's message as its result.

    A tool may answer with any JSON, so a part that is not understood is no loss.
    """
    content = message.get("content")
    if isinstance(content, list):
        blocks = [parts.as_block(part, Counter()) for part in content]
        if any(_is_a(block, "tool_result") for block in blocks):
            return anthropic.payloads_of({"role": "user", "content": blocks})
        content = blocks
    has_failed = message.get("is_error") is True or message.get("status") in ("error", "failed")
    block = {"tool_use_id": message.get("tool_call_id"), "content": content, "is_error": has_failed}
    return anthropic.payloads_of({"role": "user", "content": [block | {"type": "tool_result"}]})


def _with_content(given: JsonObject) -> JsonObject:
    """Return a copy that has its words under `content`."""
    message = dict(given)
    if isinstance(message.get("message"), dict) and not message.get("content"):
        message |= message.pop("message")
    if key := next((key for key in _CONTENT_KEYS if message.get(key)), None):
        message["content"] = message.pop(key)
    return message


def role_of(message: JsonObject) -> Any:
    role = message.get("role")
    return _ROLES.get(name := role.strip().lower(), name) if isinstance(role, str) else role


def _is_a(block: Any, kind: str) -> bool:
    return isinstance(block, dict) and block.get("type") == kind
