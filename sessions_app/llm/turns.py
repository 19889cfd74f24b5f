"""Repairs to a conversation that every protocol needs.

Each depends only on what came before, so a longer conversation repairs to a longer list with the
same start, and prompt caches keep working.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256

from sessions_app.llm.schemas import portable
from sessions_app.messages import Call, Message, ModelProfile, Thinking, ToolSpec
from sessions_app.values import JsonObject

PICTURE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
PICTURE_LEFT_OUT = "[A picture is left out: this model cannot read it.]"
EMPTY_RESULT = "(no output)"
USER_BRIDGE = Message("user", "Continue.")
ASSISTANT_BRIDGE = Message("assistant", "I have the results.")
_NOT_ALPHANUMERIC = re.compile("[^A-Za-z0-9]")


def legal_turns(messages: Iterable[Message], profile: ModelProfile) -> tuple[Message, ...]:
    """Arrange messages so that no turn is blank, and the model always answers something.

    Servers refuse a last assistant turn, or take it as the start of their own reply.
    """
    turns: list[Message] = []
    for original in messages:
        message = _readable(original, profile)
        if not (message.text or message.pictures or message.calls):
            continue
        if message.role == "assistant" and _lacks_prompt(turns):
            turns.append(USER_BRIDGE)
        turns.append(message)
    if _lacks_prompt(turns):
        turns.append(USER_BRIDGE)
    return tuple(turns)


def alternating(messages: Iterable[Message]) -> list[Message]:
    """Merge neighbours of one role, and put an assistant turn between a result and a user."""
    turns: list[Message] = []
    for message in messages:
        previous = turns[-1].role if turns else None
        if previous == message.role != "tool":
            turns[-1] = _merged(turns[-1], message)
            continue
        if (previous, message.role) == ("tool", "user"):
            turns.append(ASSISTANT_BRIDGE)
        elif (previous, message.role) == (None, "assistant"):
            turns.append(USER_BRIDGE)
        turns.append(message)
    return turns


def own_thinking(message: Message, profile: ModelProfile, *sources: str) -> list[Thinking]:
    """The pieces from those sources that this model may be sent."""
    if profile.send_reasoning == "never":
        return []
    return [
        piece
        for piece in message.thinking
        if piece.source in sources and piece.model in {"", profile.model}
    ]


def object_schema(tool: ToolSpec, profile: ModelProfile | None = None) -> JsonObject:
    """Return the schema to send. Providers refuse one that lacks `type` or `properties`."""
    schema = {"type": "object", "properties": {}} | tool.parameters
    if profile is None or profile.tool_schemas is None:
        return schema
    return portable(schema, inline_refs=profile.tool_schemas == "inlined")


def with_short_call_ids(messages: Iterable[Message]) -> Iterator[Message]:
    """Give each call an id of nine letters or digits: the end of its own, if that is free.

    Some Mistral models take no other, wherever they are served, and every server takes these.
    """
    short: dict[str, str] = {}
    used: set[str] = set()
    for message in messages:
        for call in message.calls:
            name = _NOT_ALPHANUMERIC.sub("", call.id)[-9:].zfill(9)
            while name in used:
                name = sha256(f"{call.id}{name}".encode()).hexdigest()[:9]
            short[call.id] = name
            used.add(name)
        if message.calls:
            calls = tuple(Call(short[c.id], c.name, c.arguments) for c in message.calls)
            yield replace(message, calls=calls)
        elif message.call_id in short:
            yield replace(message, call_id=short[message.call_id])
        else:
            yield message


def _lacks_prompt(turns: list[Message]) -> bool:
    return not turns or turns[-1].role == "assistant"


def _readable(message: Message, profile: ModelProfile) -> Message:
    if not message.pictures and message.text.strip():
        return message
    can_see = profile.vision and message.role != "assistant"
    pictures = tuple(p for p in message.pictures if can_see and p.media_type in PICTURE_TYPES)
    text = message.text if message.text.strip() else ""
    if len(pictures) < len(message.pictures):
        text = _paragraphs(text, PICTURE_LEFT_OUT)
    if message.role == "tool" and not text:
        text = "(a picture)" if pictures else EMPTY_RESULT
    return replace(message, text=text, pictures=pictures)


def _merged(first: Message, second: Message) -> Message:
    return replace(
        second,
        text=_paragraphs(first.text, second.text),
        pictures=first.pictures + second.pictures,
        thinking=first.thinking + second.thinking,
        layout=None,
    )


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
