"""One event as a model reads it: worded, clipped and counted."""

import re
from dataclasses import dataclass, replace

from sessions_app.context.limits import Limits
from sessions_app.llm.types import Call, Message, Thinking
from sessions_app.log.canonical import dumps
from sessions_app.log.event import Event
from sessions_app.log.masking import contains_mask
from sessions_app.log.packing import EXCERPT_GAP
from sessions_app.log.payloads import (
    AssistantMsg,
    Checkpoint,
    Image,
    State,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.registry import REDACTED
from sessions_app.log.tokens import ceiling, clip, clip_tokens, estimate

MESSAGE_OVERHEAD = 5
CALL_OVERHEAD = 20
IMAGE_TOKENS = 1_600


@dataclass(slots=True)
class Entry:
    message: Message
    tokens: int
    ceiling: int
    """The most that any tokenizer would count."""
    event: Event | None = None
    """None for words that the projection adds itself."""
    section: str = "history"
    images: tuple[Image, ...] = ()
    clipped: str = ""
    """Why the model reads less than the log holds, if it does."""

    @property
    def seq(self) -> int:
        return self.event.seq if self.event else 0


def remark(text: str, role_of: Message | None = None) -> Entry:
    """Words of the projection's own, as a user message or in the role of the message given."""
    return _counted(replace(role_of or Message("user"), text=text), estimate(text))


def entry_for(
    event: Event, limits: Limits, *, pictures: bool = True, room: int = 0
) -> Entry | None:
    """None when the event is not for the model, or is of a type that is unknown here.

    `room` clips a note to fewer tokens than any message may take.
    """
    body = event.body
    if isinstance(body, ToolResult):
        return _result(event, body, limits)
    if isinstance(body, ToolCall):
        return _call(event, body, limits)
    if isinstance(body, AssistantMsg):
        return _reply(event, body, limits)
    if body is None or (note := body.note()) is None:
        return None
    if event.redacted and not isinstance(body, Checkpoint | State):
        if event.slot:
            return None
        note = REDACTED

    if isinstance(body, UserMsg) and body.images:
        return _with_images(event, body, room or limits.message_tokens, pictures)
    if not note or note.isspace():
        return None
    if isinstance(body, Checkpoint):
        room = limits.summary_tokens + 30  # The label is not part of the allowance.
    else:
        # Budgets bound what is in force when it is written; here it must stay word for word.
        room = limits.max_tokens if event.slot else room or limits.message_tokens
    entry = _fitted(event, Message("user", note), room)
    if event.slot or body.section != "orders":
        entry.section = body.section
    return entry


def without_seals(entry: Entry) -> Entry:
    """For reasoning from an earlier epoch, whose signatures no longer match the request."""
    thinking = tuple(_unsealed(piece) for piece in entry.message.thinking)
    return replace(entry, message=replace(entry.message, thinking=thinking))


def _gap(event: Event) -> str:
    return f"\n[… cut; read_event(seq={event.seq}) has all of it …]\n"


def _counted(message: Message, tokens: int, event: Event | None = None) -> Entry:
    worst = ceiling(message.text, tokens)
    return Entry(message, tokens + MESSAGE_OVERHEAD, worst + MESSAGE_OVERHEAD, event)


def _fitted(event: Event, message: Message, room: int, *, recount: bool = False) -> Entry:
    """Count the message, using the event's stored count unless told not to, and clip it."""
    if event.blob:
        message = replace(message, text=message.text.replace(EXCERPT_GAP, _gap(event)))
    recount = recount or event.blob is not None or event.redacted
    entry = _counted(message, estimate(message.text) if recount else event.tokens, event)
    if entry.ceiling > room + MESSAGE_OVERHEAD:
        text = clip_tokens(message.text, room, _gap(event))
        entry = _counted(replace(message, text=text), estimate(text), event)
        entry.clipped = f"One message may take at most {room:,} tokens."
    elif event.blob and _gap(event) in message.text:
        entry.clipped = "Only the excerpt that is stored with the event is sent."
    return entry


def _with_images(event: Event, body: UserMsg, room: int, pictures: bool) -> Entry:
    images = body.images[: room // IMAGE_TOKENS] if pictures else ()
    missing = len(body.images) - len(images)
    text = f"{body.text}\n[{missing} image(s) left out.]".lstrip() if missing else body.text
    entry = _fitted(event, Message("user", text), room, recount=True)
    entry.images = images
    entry.tokens += IMAGE_TOKENS * len(images)
    entry.ceiling += IMAGE_TOKENS * len(images)
    if missing:
        entry.clipped = f"{missing} of its images did not fit, or were refused by the provider."
    return entry


def _result(event: Event, body: ToolResult, limits: Limits) -> Entry:
    shown = body.text if body.selected is None else body.selected
    text = shown if body.paged else clip(shown, limits.tool_result_chars, _gap(event))
    message = Message("tool", text, call_id=body.call_id, is_error=body.is_error)
    entry = _fitted(event, message, limits.message_tokens, recount=text != body.text)
    if text != shown:
        entry.clipped = f"Tool results are cut to {limits.tool_result_chars:,} characters."
    elif body.selected is not None and not entry.clipped:
        entry.clipped = "The tool's `select` picked this from a larger answer."
    return _with_call_overhead(entry)


def _call(event: Event, body: ToolCall, limits: Limits) -> Entry:
    written = Message("assistant", dumps(body.arguments))
    entry = _fitted(event, written, limits.message_tokens // 2, recount=True)
    arguments = body.arguments
    if entry.clipped:
        # As a JSON string the excerpt is escaped, which can double it.
        arguments = {"clipped": entry.message.text}
        entry.tokens, entry.ceiling = entry.tokens * 2, entry.ceiling * 2
    name = re.sub(r"[^A-Za-z0-9_-]", "_", body.name)[:64] or "unnamed"
    entry.message = Message("assistant", calls=(Call(body.call_id, name, arguments),))
    entry.tokens += estimate(name)
    entry.ceiling += len(name)
    return _with_call_overhead(entry)


def _with_call_overhead(entry: Entry) -> Entry:
    entry.tokens += CALL_OVERHEAD // 2
    entry.ceiling += CALL_OVERHEAD
    return entry


def _reply(event: Event, body: AssistantMsg, limits: Limits) -> Entry:
    entry = _fitted(event, Message("assistant", body.text), limits.message_tokens)
    if not body.thinking:
        return entry
    reasoning = "".join(piece.text for piece in body.thinking)
    tokens = estimate(reasoning)
    worst = ceiling(reasoning, tokens)
    if worst > limits.message_tokens:
        entry.clipped = entry.clipped or "Its reasoning is too long to send again."
        return entry
    thinking = tuple(_unsealed(p) if contains_mask(p.text) else p for p in body.thinking)
    entry.message = replace(entry.message, thinking=thinking)
    entry.tokens += tokens
    entry.ceiling += worst
    return entry


def _unsealed(piece: Thinking) -> Thinking:
    return piece.model_copy(update={"sealed": None})
