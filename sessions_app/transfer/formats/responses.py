"""The items of OpenAI's Responses API, as the Agents SDK keeps them in a session."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sessions_app.llm.protocols.responses import items, parse
from sessions_app.log.payloads import AssistantMsg
from sessions_app.log.registry import Payload
from sessions_app.messages import Block, Layout, Thinking
from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.transcript import Message, Reading, Transcript, time_of
from sessions_app.transfer.json_file import JsonValue, first_of
from sessions_app.values import JsonObject

_LABELS = ("id", "status", "phase")
_KINDS = ("reasoning", "compaction", "agent_message", "additional_tools", "mcp_list_tools")


def is_document(fields: JsonObject) -> bool:
    first = first_of(fields.get("items"))
    return "messages" not in fields and ("role" in first or is_message(first))


def is_message(item: JsonObject) -> bool:
    kind = str(item.get("type"))
    is_typed = kind in _KINDS or kind.endswith(("_call", "_call_output", "_search_output"))
    is_reply = kind == "message" and first_of(item.get("content")).get("type") == "output_text"
    return is_reply or (is_typed and "role" not in item)


def read(record: JsonValue, reading: Reading) -> Iterator[Transcript]:
    fields = dict(record.value)
    if "messages" not in fields:
        fields["messages"] = fields.pop("items")
    return chat.read(JsonValue(record.line, fields), reading, read_message)


def read_message(line: int, given: Any, notes: Counter[str]) -> Message:
    item = {key: value for key, value in given.items() if not key.startswith("internal_")}
    kind = items.kind_of(item)
    if kind == "additional_tools":
        return Message(line, chat.frame_of(item, notes))
    if kind in ("message", "agent_message"):
        said = {key: value for key, value in item.items() if key not in _LABELS}
        return chat.read_message(line, said | {"role": parse.role_of(item)}, notes)
    if parse.is_result(item):
        payloads = parse.payloads_of(item)
        has_failed = item.get("status") in ("failed", "incomplete") or item.get("is_error") is True
        return Message(line, chat.failed(payloads) if has_failed else payloads, time_of(item))

    if item.pop("encrypted_content", None):
        notes["Encrypted reasoning was not kept."] += 1
    if kind == "compaction":
        return Message(line, [])
    return Message(line, [each for said in parse.payloads_of(item) for each in _unsealed(said)])


def _unsealed(payload: Payload) -> Iterator[Payload]:
    """Drop the provider's ids and signatures, which are never masked, and of no use here."""
    if not isinstance(payload, AssistantMsg):
        yield payload
        return
    thinking = tuple(Thinking(text=p.text, source=p.source) for p in payload.thinking if p.text)
    blocks = tuple(Block(kind="other", data=data) for data in payload.providers_blocks)
    layout = Layout(model="", protocol="responses", blocks=blocks) if blocks else None
    if payload.text or thinking or layout:
        yield AssistantMsg(text=payload.text, thinking=thinking, layout=layout)
