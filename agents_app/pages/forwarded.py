"""Reads a forwarded request, in any protocol, into the parts that the inspector lists."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agents_app.gateway.render import FRAME
from agents_app.gateway.request_log import events_of, request_at
from sessions_app.errors import Invalid
from sessions_app.llm.protocols.chat_completions.parse import tools_of
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.log.injected import split_text
from sessions_app.log.payloads import AssistantMsg, ModelCall, ToolCall
from sessions_app.messages import ToolSpec
from sessions_app.models import Session
from sessions_app.values import JsonObject, dumps

MAX_LISTED = 500


@dataclass(frozen=True)
class Part:
    label: str
    tone: str
    text: str

    @property
    def preview(self) -> str:
        return (self.label == "User" and split_text(self.text).own) or self.text


@dataclass(frozen=True)
class Forwarded:
    protocol: str
    aside: str | None
    parameters: JsonObject
    tools: tuple[ToolSpec, ...]
    parts: list[Part]
    left_out: int
    """How many of the oldest parts are not listed."""


_LOOKS = {
    "INSTRUCTIONS": ("Instructions", "system"),
    "USER_MSG": ("User", "user"),
    "ASSISTANT_MSG": ("Assistant", "assistant"),
    "TOOL_RESULT": ("Result", "tool"),
}


def read_forwarded(session: Session, call: ModelCall, body: JsonObject) -> Forwarded | None:
    """Return None if the body, as it was rebuilt, is not a request of its protocol."""
    if (layout := request_at(session, call.inputs["request"])) is None:
        return None
    noted = events_of(session, (ref for ref in layout.messages if ref.is_note and not ref.unseen))
    notes = [note for event in noted.values() if event.body and (note := event.body.note())]
    try:
        messages, rest = layout.protocol.history.split(body)
        tools = tools_of(rest)
    except Invalid:
        return None
    parts = [part for message in messages for part in _parts(layout.protocol, message, notes)]
    return Forwarded(
        protocol=layout.protocol.title,
        aside=layout.record.aside,
        parameters={key: value for key, value in rest.items() if key not in ("tools", "functions")},
        tools=tools,
        parts=parts[-MAX_LISTED:],
        left_out=max(len(parts) - MAX_LISTED, 0),
    )


def _parts(protocol: Protocol, message: Any, notes: Sequence[str]) -> Iterator[Part]:
    payloads = []
    with suppress(Invalid):
        payloads = protocol.history.payloads_of(message)
    if not payloads:
        yield Part("Other", "system", dumps(message))
    for payload in payloads:
        text = getattr(payload, "text", "")
        if isinstance(payload, AssistantMsg):
            for piece in payload.thinking:
                yield Part("Reasoning", "assistant", piece.text or "(encrypted)")
            yield from (Part("Provider", "tool", dumps(each)) for each in payload.providers_blocks)
        if isinstance(payload, ToolCall):
            yield Part(
                "Tool call",
                "tool",
                f"{payload.name} {payload.raw_arguments or dumps(payload.arguments)}",
            )
        elif text.startswith(FRAME) and any(note in text for note in notes):
            yield Part("Operator", "feedback", text.removeprefix(FRAME).strip())
        elif text or not isinstance(payload, AssistantMsg):
            yield Part(*_LOOKS.get(payload.event_type, ("Other", "system")), text)
