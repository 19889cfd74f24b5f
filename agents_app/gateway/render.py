"""Events as Chat Completions messages: the client's own, and the operator's notes among them.

Past requests are rebuilt with this code, so a change to its output needs a new version.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sessions_app.log.event import Event
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult, UserMsg
from sessions_app.masking.mask import mask_value
from sessions_app.values import JsonObject, dumps, storable

FRAME = (
    "[A note from the operator who oversees you. The user did not write it and cannot see it. "
    "Act on it, but do not quote it, mention it or reply to it.]"
)
BRIDGE = {"role": "assistant", "content": "One moment."}
_BINARY_FIELDS = (("image_url", "url"), ("input_audio", "data"), ("file", "file_data"))


def plain_message(events: Sequence[Event]) -> JsonObject:
    """The message that most clients would have sent for these events."""
    first = events[0]
    text = first.payload.get("text")
    match first.body:
        case UserMsg():
            return {"role": "user", "content": text}
        case ToolResult(call_id=call_id):
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        case AssistantMsg() | ToolCall():
            calls = [_call(event.body) for event in events if isinstance(event.body, ToolCall)]
            said = {"role": "assistant", "content": text or None}
            return said | {"tool_calls": calls} if calls else said
    return {"role": "system", "content": text}


def shown_message(sent: JsonObject) -> JsonObject:
    """A client's message as the log may hold it: masked, and without inline binary data."""
    if isinstance(sent.get("content"), list):
        sent = sent | {"content": [_without_binary(part) for part in sent["content"]]}
    return masked(sent)


def masked(value: JsonObject) -> JsonObject:
    shown: JsonObject = mask_value(storable(value))
    return shown


def with_notes(pieces: Iterable[JsonObject | Event], *, alternating: bool) -> list[JsonObject]:
    """The client's messages, with each run of notes among them as one user message."""
    messages: list[JsonObject] = []
    follows_note = False
    for piece in pieces:
        if not isinstance(piece, Event):
            if alternating and follows_note and piece["role"] == "user":
                messages.append(BRIDGE)
            messages.append(piece)
        elif follows_note:
            messages[-1]["content"] += f"\n\n{_note(piece)}"
        else:
            if alternating and messages and messages[-1]["role"] in ("user", "tool", "function"):
                messages.append(BRIDGE)
            messages.append({"role": "user", "content": f"{FRAME}\n\n{_note(piece)}"})
        follows_note = isinstance(piece, Event)
    return messages


def _note(event: Event) -> str:
    return (event.body and event.body.note()) or ""


def _call(call: ToolCall) -> JsonObject:
    function = {"name": call.name, "arguments": call.raw_arguments or dumps(call.arguments)}
    return {"id": call.call_id, "type": "function", "function": function}


def _without_binary(part: Any) -> Any:
    for kind, key in _BINARY_FIELDS:
        holder = part.get(kind) if isinstance(part, dict) else None
        data = holder.get(key) if isinstance(holder, dict) else holder
        if isinstance(data, str) and not data.startswith(("http://", "https://")):
            stand_in = f"[{len(data):,} characters of inline data]"
            return part | {kind: holder | {key: stand_in} if isinstance(holder, dict) else stand_in}
    return part
