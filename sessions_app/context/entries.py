"""One event as a model reads it: worded, clipped and counted."""

import re
from dataclasses import dataclass, field, replace
from itertools import starmap

from sessions_app.log.event import Event
from sessions_app.log.packing import EXCERPT_GAP
from sessions_app.log.payloads import (
    AssistantMsg,
    Checkpoint,
    Image,
    Notice,
    State,
    ToolCall,
    ToolResult,
)
from sessions_app.log.payloads.conversation import images_in
from sessions_app.log.payloads.limits import Limits
from sessions_app.log.registry import REDACTED
from sessions_app.log.token_count import ceiling, clip, clip_tokens, estimate, fits
from sessions_app.masking.mask import contains_mask
from sessions_app.messages import Call, Message, Thinking
from sessions_app.values import dumps

MESSAGE_OVERHEAD = 5
CALL_OVERHEAD = 20
IMAGE_TOKENS = 1_600

_ILLEGAL_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(slots=True)
class Entry:
    message: Message
    event: Event | None = None
    """None for words that the projection adds itself."""
    tokens: int = 0
    _unscanned: tuple[tuple[str, int], ...] = ()
    """Texts, each with its estimate, that `_worst` does not count."""
    clipped: str = ""
    """Why the model reads less than the log holds, if it does."""
    section: str = "history"
    images: tuple[Image, ...] = ()
    _worst: int = MESSAGE_OVERHEAD
    is_date: bool = False
    _ceiling: int = field(default=0, compare=False)
    """Zero until it is asked for. Threads share entries, so it is set in one stroke."""

    @property
    def seq(self) -> int:
        return self.event.seq if self.event else 0

    @property
    def ceiling(self) -> int:
        """The most that any tokenizer would count.

        It takes a scan of the text, which is put off because a provider's count mostly serves.
        """
        if not self._ceiling:
            self._ceiling = self._worst + sum(starmap(ceiling, self._unscanned))
        return self._ceiling

    def count_text(self, text: str, tokens: int) -> None:
        self.tokens += tokens
        self._unscanned += ((text, tokens),)
        self._ceiling = 0

    def count(self, tokens: int, *, at_worst: int) -> None:
        self.tokens += tokens
        self._worst += at_worst
        self._ceiling = 0


def remark(text: str, role_of: Message | None = None) -> Entry:
    """Words of the projection's own, as a user message or in the role of the message given."""
    return _counted(replace(role_of or Message("user"), text=text), estimate(text))


def entry_for(
    event: Event, limits: Limits, *, pictures: bool = True, room: int = 0
) -> Entry | None:
    """Word, clip and count an event. None if it is not for the model, or of an unknown type.

    `room` clips a note to fewer tokens than any message may take.
    """
    body = event.body
    if type(body) is AssistantMsg:
        return _reply(event, body, limits)
    if type(body) is ToolResult:
        return _result(event, body, limits, pictures)
    if type(body) is ToolCall:
        return _call(event, body, limits)
    if body is None or (note := body.note()) is None:
        return None
    if event.redacted and not isinstance(body, Checkpoint | State):
        if event.slot:
            return None
        note = REDACTED

    if images_in(body):
        return _with_images(event, Message("user", note), room or limits.message_tokens, pictures)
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
    entry.is_date = type(body) is Notice and body.kind == "date"
    return entry


def without_seals(entry: Entry) -> Entry:
    """Drop the signatures of an earlier epoch's reasoning, which no longer match the request."""
    thinking = tuple(_unsealed(piece) for piece in entry.message.thinking)
    return replace(entry, message=replace(entry.message, thinking=thinking))


def without_provider_data(entry: Entry) -> Entry:
    """Drop all that only the provider can read: signatures, ids and blocks of its own."""
    return without_seals(replace(entry, message=replace(entry.message, layout=None)))


def has_provider_data(entry: Entry) -> bool:
    return bool(entry.message.layout) or any(piece.sealed for piece in entry.message.thinking)


def _gap(event: Event) -> str:
    return f"\n[… cut; read_event(seq={event.seq}) has all of it …]\n"


def _counted(message: Message, tokens: int, event: Event | None = None, clipped: str = "") -> Entry:
    return Entry(message, event, tokens + MESSAGE_OVERHEAD, ((message.text, tokens),), clipped)


def _fitted(event: Event, message: Message, room: int, *, recount: bool = False) -> Entry:
    """Count the message, using the event's stored count unless told not to, and clip it."""
    clipped = ""
    if not event.is_whole:
        recount = True
        if event.blob and EXCERPT_GAP in message.text:
            message.text = message.text.replace(EXCERPT_GAP, _gap(event))
            clipped = "Only the excerpt that is stored with the event is sent."
    tokens = estimate(message.text) if recount else event.tokens
    if not fits(message.text, tokens, room):
        message.text = clip_tokens(message.text, room, _gap(event))
        tokens = estimate(message.text)
        clipped = f"One message may take at most {room:,} tokens."
    return _counted(message, tokens, event, clipped)


def _with_images(event: Event, message: Message, room: int, pictures: bool) -> Entry:
    logged = images_in(event.body)
    images = logged[: room // IMAGE_TOKENS] if pictures else ()
    if missing := len(logged) - len(images):
        message.text = f"{message.text}\n[{missing} image(s) left out.]".lstrip()
    entry = _fitted(event, message, room, recount=True)
    entry.images = images
    entry.count(IMAGE_TOKENS * len(images), at_worst=IMAGE_TOKENS * len(images))
    if missing:
        entry.clipped = f"{missing} of its images did not fit, or were refused by the provider."
    return entry


def _result(event: Event, body: ToolResult, limits: Limits, pictures: bool) -> Entry:
    shown = body.text if body.selected is None else body.selected
    text = shown if body.paged else clip(shown, limits.tool_result_chars, _gap(event))
    message = Message("tool", text, call_id=body.call_id, is_error=body.is_error)
    if body.images:
        entry = _with_images(event, message, limits.message_tokens, pictures)
    else:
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
        entry.count(entry.tokens, at_worst=entry.ceiling)
    name = _ILLEGAL_IN_A_NAME.sub("_", body.name)[:64] or "unnamed"
    entry.message = Message("assistant", calls=(Call(body.call_id, name, arguments),))
    entry.count(estimate(name), at_worst=len(name))
    return _with_call_overhead(entry)


def _with_call_overhead(entry: Entry) -> Entry:
    entry.count(CALL_OVERHEAD // 2, at_worst=CALL_OVERHEAD)
    return entry


def _reply(event: Event, body: AssistantMsg, limits: Limits) -> Entry:
    entry = _fitted(
        event, Message("assistant", body.text, layout=body.layout), limits.message_tokens
    )
    if not body.thinking:
        return entry
    reasoning = "".join(piece.text for piece in body.thinking)
    tokens = estimate(reasoning)
    if not fits(reasoning, tokens, limits.message_tokens):
        entry.clipped = entry.clipped or "Its reasoning is too long to send again."
        return entry
    thinking = (_unsealed(p) if contains_mask(p.text) else p for p in body.thinking)
    entry.message.thinking = tuple(thinking)
    entry.count_text(reasoning, tokens)
    return entry


def _unsealed(piece: Thinking) -> Thinking:
    return piece.model_copy(update={"sealed": None})
