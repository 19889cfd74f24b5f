"""mini-swe-agent's trajectories: messages of any protocol, with the agent's facts in `extra`."""

import re
from collections import Counter
from collections.abc import Iterator

from sessions_app.log.payloads import ToolCall
from sessions_app.transfer.formats import chat, responses
from sessions_app.transfer.formats.swe_agent import ending, shell_call
from sessions_app.transfer.formats.transcript import (
    Content,
    Message,
    Reading,
    Transcript,
    expecting,
    model_call,
    picked,
    time_of,
)
from sessions_app.transfer.json_file import JsonValue, items_of
from sessions_app.values import JsonObject

# Version 1 records neither its actions nor their exit codes apart from the text.
_ACTION = re.compile(r"^```bash *\n(.*?)(?:\n```|\Z)", re.DOTALL | re.MULTILINE)
_FAILURE = re.compile(r"\s*<returncode>(?!0<)")


def is_document(fields: JsonObject) -> bool:
    is_named = str(fields.get("trajectory_format")).startswith("mini-swe-agent")
    return is_named and "messages" in fields


def is_message(message: JsonObject) -> bool:
    return message.get("role") == "exit"


def read(record: JsonValue, reading: Reading) -> Iterator[Transcript]:
    line, fields = record
    yield Transcript(
        line,
        "mini-swe-agent",
        Content(picked(fields, "instance_id"), fields["messages"]),  # `info` changes at each step.
        _messages(record, reading.notes),
        details=picked(fields, "instance_id"),
    )


def _messages(record: JsonValue, notes: Counter[str]) -> Iterator[Message]:
    line, fields = record
    awaited, outcome = 0, {}
    for at, given in items_of(fields["messages"], line):
        with expecting(at, "A message"):
            extra = given.get("extra") or {}
            if is_message(given):
                outcome = {"exit_status": given.get("content")} | extra
                continue
            if given.get("role") == "assistant" or given.get("object") == "response":
                message = _reply(at, given, extra, notes)
                awaited = sum(isinstance(each, ToolCall) for each in message.payloads)
            else:
                message = _input(at, given, extra, notes, is_result=awaited > 0)
                awaited -= 1
            message.time = time_of(extra) or time_of(given)
            yield message
    with expecting(line, "`info`"):
        if (outcome := (fields.get("info") or {}) | outcome).get("exit_status"):
            yield ending(line, outcome)


def _reply(line: int, given: JsonObject, extra: JsonObject, notes: Counter[str]) -> Message:
    response = extra.get("response") or given
    step = model_call(response.get("model"), response.get("usage"), extra.get("cost"))
    if "output" in given:
        said = (responses.read_message(line, item, notes) for item in given["output"])
        payloads = [payload for each in said for payload in each.payloads]
    else:
        payloads = chat.payloads_of(given, notes)
    if not any(isinstance(each, ToolCall) for each in payloads):
        written = _ACTION.findall(payloads[0].content()) if "actions" not in extra else []
        commands = [action["command"] for action in extra.get("actions", ())]
        if commands := commands or (written if len(written) == 1 else []):
            calls = {"role": "assistant", "tool_calls": list(map(shell_call, commands))}
            payloads += chat.payloads_of(calls, notes)
    return Message(line, payloads, step=step if step.usage or step.cost else None)


def _input(
    line: int, given: JsonObject, extra: JsonObject, notes: Counter[str], *, is_result: bool
) -> Message:
    if "output" in given:
        payloads = responses.read_message(line, given, notes).payloads
    else:
        payloads = chat.payloads_of(given | {"role": "tool"} if is_result else given, notes)
    has_failed = extra.get("returncode") or _FAILURE.match(payloads[0].content())
    return Message(line, chat.failed(payloads) if has_failed else payloads)
