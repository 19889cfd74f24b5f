"""Repairs to a conversation that every protocol needs.

Each depends only on what came before, so a longer conversation repairs to a longer list with the
same start, and prompt caches keep working.
"""

from collections.abc import Iterable
from dataclasses import replace

from sessions_app.messages import Message, ModelProfile, Thinking, ToolSpec
from sessions_app.values import JsonObject

PICTURE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
PICTURE_LEFT_OUT = "[A picture is left out: this model cannot read it.]"
EMPTY_RESULT = "(no output)"
USER_BRIDGE = Message("user", "Continue.")
ASSISTANT_BRIDGE = Message("assistant", "I have the results.")


def legal_turns(messages: Iterable[Message], profile: ModelProfile) -> tuple[Message, ...]:
    """No turn is blank, and the model is always answering something.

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


def object_schema(tool: ToolSpec) -> JsonObject:
    """Providers refuse a tool's schema that leaves either of these keys to be understood."""
    return {"type": "object", "properties": {}} | tool.parameters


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
