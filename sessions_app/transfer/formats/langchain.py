"""LangChain's messages, as `dumpd`, `messages_to_dict` and `model_dump` write them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sessions_app.transfer.formats import chat, parts
from sessions_app.transfer.formats.transcript import Message, Reading, Transcript, model_call
from sessions_app.transfer.json_file import JsonValue
from sessions_app.values import JsonObject

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_ROLES |= {"function": "function", "chat": ""}
_STATES = ("values", "channel_values")
"""Where LangGraph's snapshots and checkpoints keep the state."""
_READ = {"content", "type", "role", "id", "name", "status", "tool_call_id", "usage_metadata"}
_READ |= {"tool_calls", "invalid_tool_calls", "tool_call_chunks"}
_READ |= {"additional_kwargs", "response_metadata", "example"}
_READ_EXTRAS = {"tool_calls", "function_call", "reasoning_content", "refusal"}


def is_document(fields: JsonObject) -> bool:
    return "messages" not in fields and _state_of(fields) is not None


def is_message(given: JsonObject) -> bool:
    return _opened(given) is not None


def read(record: JsonValue, reading: Reading) -> Iterator[Transcript]:
    state = record.value if "messages" in record.value else _state_of(record.value)
    return chat.read(JsonValue(record.line, state), reading, _read_message)


def _state_of(fields: JsonObject) -> JsonObject | None:
    states = (fields.get(key) for key in _STATES)
    return next((each for each in states if isinstance(each, dict) and "messages" in each), None)


def _opened(given: Any) -> tuple[str, JsonObject] | None:
    """Return a message's role and its fields, whichever way it is wrapped."""
    match given:
        case {"uuid": _} | {"sessionId": _}:
            return None  # Claude Code's records have such types too.
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)}:
            pass
        case {"type": str(kind), "data": {"content": _} as fields}:
            pass
        case {"type": str(kind), "content": _} if kind == "chat" or "role" not in given:
            fields = given
        case _:
            return None
    role = _ROLES.get(kind.lower().removesuffix("chunk").removesuffix("message"))
    return None if role is None else (role or fields.get("role", ""), dict(fields))


def _read_message(line: int, given: Any, notes: Counter[str]) -> Message:
    if (opened := _opened(given)) is None:
        return chat.read_message(line, given, notes)
    role, fields = opened
    extras, about = fields.get("additional_kwargs") or {}, fields.get("response_metadata") or {}
    parts.note_unknown_keys(fields, _READ, "a message", notes)
    parts.note_unknown_keys(extras, _READ_EXTRAS, "`additional_kwargs`", notes)

    message = {key: extras[key] for key in _READ_EXTRAS & extras.keys()}
    message |= {key: fields.get(key) for key in ("content", "tool_call_id", "status")}
    calls = [*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ())]
    if calls:
        message.pop("function_call", None)
        message["tool_calls"] = [{k: call.get(k) for k in ("id", "name", "args")} for call in calls]
        if isinstance(message["content"], list):
            message["content"] = [part for part in message["content"] if not _is_a_call(part)]
    usage = fields.get("usage_metadata") or about.get("token_usage") or about.get("usage")
    step = model_call(about.get("model_name") or about.get("model"), usage) if usage else None
    return Message(line, chat.payloads_of(message | {"role": role}, notes), step=step)


def _is_a_call(part: Any) -> bool:
    """The provider's own form of a call, which `tool_calls` repeats."""
    return isinstance(part, dict) and part.get("type") in ("tool_use", "function_call", "tool_call")
