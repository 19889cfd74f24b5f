"""ShareGPT: `conversations` of turns, each with `from` and `value`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.transcript import Message, Reading, Transcript
from sessions_app.transfer.json_file import JsonValue, first_of
from sessions_app.values import JsonObject

_LISTS = ("conversations", "conversation")
_ROLES = dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "function_call"), "assistant")
_ROLES |= dict.fromkeys(("observation", "function_response"), "tool")


def is_document(fields: JsonObject) -> bool:
    firsts = (first_of(fields.get(key)) for key in _LISTS)
    return "messages" not in fields and any("from" in each or "role" in each for each in firsts)


def is_message(turn: JsonObject) -> bool:
    return "from" in turn and "value" in turn


def read(record: JsonValue, reading: Reading) -> Iterator[Transcript]:
    fields = dict(record.value)
    key = next(key for key in ("messages", *_LISTS) if fields.get(key))
    fields["messages"] = fields.pop(key)
    return chat.read(JsonValue(record.line, fields), reading, _read_message)


def _read_message(line: int, turn: Any, notes: Counter[str]) -> Message:
    message = dict(turn)
    speaker = message.pop("from" if "from" in message else "role").strip().lower()
    if speaker == "function_call" and isinstance(calls := chat.decoded(turn["value"]), dict | list):
        message |= {"value": None, "tool_calls": calls if isinstance(calls, list) else [calls]}
    elif speaker == "function_call":
        notes["A call is not JSON, and is shown as text."] += 1
    return chat.read_message(line, message | {"role": _ROLES.get(speaker, speaker)}, notes)
