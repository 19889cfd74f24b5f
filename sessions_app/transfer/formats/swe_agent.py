"""SWE-agent's `.traj` files."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sessions_app.log.payloads import SystemAction
from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.transcript import (
    Content,
    Message,
    Reading,
    Transcript,
    expecting,
    picked,
)
from sessions_app.transfer.json_file import JsonValue, items_of
from sessions_app.values import JsonObject


def is_document(fields: JsonObject) -> bool:
    return "trajectory" in fields and "messages" not in fields and "info" in fields


def read(record: JsonValue, reading: Reading) -> Iterator[Transcript]:
    line, fields = record
    items = fields.get("history") or fields["trajectory"]
    yield Transcript(line, "swe-agent", Content({}, items), _messages(record, reading.notes))


def shell_call(command: Any) -> JsonObject:
    """The call that an action amounts to, where the model wrote that as text."""
    return {"name": "bash", "arguments": {"command": command}}


def ending(line: int, facts: JsonObject) -> Message:
    details = picked(facts, "exit_status", "submission", "model_stats", "exception_str")
    return Message(line, [SystemAction(action="The agent ended", details=details)])


def _messages(record: JsonValue, notes: Counter[str]) -> Iterator[Message]:
    line, fields = record
    has_acted = False
    for at, item in items_of(fields.get("history") or (), line):
        with expecting(at, "A message"):
            if item.get("is_demo"):
                notes["A message of a demonstration was skipped."] += 1
                continue
            message = _as_chat(item, answers_an_action=has_acted)
            has_acted = bool(message.get("tool_calls"))
            yield Message(at, chat.payloads_of(message, notes))
    for at, step in items_of(() if fields.get("history") else fields["trajectory"], line):
        with expecting(at, "A step"):
            said = {"role": "assistant", "content": step["response"], "action": step["action"]}
            yield Message(at, chat.payloads_of(_as_chat(said), notes))
            result = {"role": "tool", "content": step["observation"]}
            yield Message(at, chat.payloads_of(result, notes))
    with expecting(line, "`info`"):
        if fields["info"].get("exit_status"):
            yield ending(line, fields["info"])


def _as_chat(item: JsonObject, *, answers_an_action: bool = False) -> JsonObject:
    message = picked(item, "role", "content", "tool_calls")
    if item["role"] == "assistant":
        if item.get("action") and not item.get("tool_calls"):
            message["tool_calls"] = [shell_call(item["action"])]
        thoughts = (block.get("thinking", "") for block in item.get("thinking_blocks") or ())
        return message | {"reasoning_content": "\n\n".join(thoughts)}
    if item["role"] == "tool" or answers_an_action:
        [call_id, *_] = item.get("tool_call_ids") or [item.get("tool_call_id")]
        return message | {"role": "tool", "tool_call_id": call_id}
    return message
