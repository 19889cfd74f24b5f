"""Turns events back into messages: the client's own, and the operator's notes among them.

Past requests are rebuilt with this code, so a change to its output needs a new version.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from agents_app.gateway.events import MessageRef, patched
from agents_app.gateway.shapes import filled, without_binary
from sessions_app.log.event import Event
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult, UserMsg
from sessions_app.masking.mask import contains_mask, mask_value
from sessions_app.values import JsonObject, dumps, storable

FRAME = (
    "[A note from the operator who oversees you. The user did not write it and cannot see it. "
    "Act on it, but do not quote it, mention it or reply to it.]"
)
MEMORY_FRAME = "[From the console that keeps your memory. The user did not write this.]"
BRIDGE = {"role": "assistant", "content": "One moment."}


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


def logged_message(ref: MessageRef, events: Mapping[int, Event]) -> JsonObject:
    """Rebuild a message from its events, masked."""
    own = [events[seq] for seq in ref.seqs]
    return filled(ref.shape, own) if ref.shape else patched(plain_message(own), ref.patch)


def resent_message(
    ref: MessageRef, events: Mapping[int, Event], echo: JsonObject | None = None
) -> JsonObject:
    """Rebuild a reply for the model. `echo` is the client's copy, which has what was masked."""
    message = logged_message(ref, events)
    if not contains_mask(dumps(message)):
        return message
    given = storable(echo or {})
    unmasked: JsonObject = _unmasked(message, dict(_originals(given, masked(given))))
    return unmasked


def _originals(given: Any, shown: Any) -> Iterator[tuple[str, Any]]:
    """Pair each masked part of a value, as JSON, with what it was before."""
    if given != shown:
        yield dumps(shown), given
        if isinstance(given, dict | list):
            sides = (each.values() if isinstance(each, dict) else each for each in (given, shown))
            for pair in zip(*sides, strict=True):
                yield from _originals(*pair)


def _unmasked(value: Any, originals: JsonObject) -> Any:
    if (text := dumps(value)) in originals or not contains_mask(text):
        return originals.get(text, value)
    if isinstance(value, dict):
        return {key: _unmasked(item, originals) for key, item in value.items()}
    if isinstance(value, list):
        items = (_unmasked(item, originals) for item in value)
        return [item for item in items if not _has_a_broken_seal(item)]
    return value


def _has_a_broken_seal(block: Any) -> bool:
    return isinstance(block, dict) and "signature" in block and contains_mask(dumps(block))


def shown_message(sent: JsonObject) -> JsonObject:
    """A client's message as the log may hold it: masked, and without inline binary data."""
    return masked(without_binary(sent))


def masked(value: JsonObject) -> JsonObject:
    shown: JsonObject = mask_value(storable(value))
    return shown


def with_notes(pieces: Iterable[JsonObject | Event], *, alternating: bool) -> list[JsonObject]:
    """The client's messages, with each run of notes among them as one user message."""
    messages: list[JsonObject] = []
    frame = ""  # Of the note before this piece, if it follows one.
    for piece in pieces:
        if not isinstance(piece, Event):
            if frame and alternating and piece["role"] == "user":
                messages.append(BRIDGE)
            messages.append(piece)
            frame = ""
            continue
        if frame:
            anew = f"\n\n{_frame(piece)}" if _frame(piece) != frame else ""
            messages[-1]["content"] += f"{anew}\n\n{_note(piece)}"
        else:
            if alternating and messages and messages[-1]["role"] in ("user", "tool", "function"):
                messages.append(BRIDGE)
            messages.append({"role": "user", "content": f"{_frame(piece)}\n\n{_note(piece)}"})
        frame = _frame(piece)
    return messages


def _frame(note: Event) -> str:
    return MEMORY_FRAME if note.body and note.body.section == "memories" else FRAME


def _note(event: Event) -> str:
    return (event.body and event.body.note()) or ""


def _call(call: ToolCall) -> JsonObject:
    function = {"name": call.name, "arguments": call.raw_arguments or dumps(call.arguments)}
    return {"id": call.call_id, "type": "function", "function": function}
