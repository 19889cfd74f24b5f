"""A transcript, in Chat Completions or Anthropic's Messages form, as a session of one run."""

import json
from hashlib import sha256
from typing import Any

from sessions_app.context.size import size_of_frame
from sessions_app.errors import Invalid
from sessions_app.llm.protocols.anthropic import parse as anthropic
from sessions_app.llm.protocols.chat_completions import parse
from sessions_app.log.event import Draft
from sessions_app.log.files.scratch import Scratch, Spool
from sessions_app.log.packing import pack
from sessions_app.log.payloads import Instructions, Notice, SystemAction, UserMsg
from sessions_app.log.payloads.limits import Limits
from sessions_app.log.registry import Payload
from sessions_app.log.schemas import nanoseconds
from sessions_app.messages import ToolSpec
from sessions_app.transfer.json_file import JsonValue, blaming, items_of
from sessions_app.transfer.staging import StagedSession, as_user
from sessions_app.values import JsonObject

LATER_SYSTEM_MESSAGE = "system"
"""The kind of notice that holds a system message from the middle of a transcript."""
MAX_INSTRUCTION_TOKENS = 1_000_000

_TIME_KEYS = ("timestamp", "created_at", "createdAt", "created", "time")
_FRAME_KEYS = ("messages", "system", "tools", "functions")
_MESSAGE_KEYS = {
    *("role", "content", "tool_calls", "tool_call_id", "function_call", "refusal", "type"),
    *("reasoning", "reasoning_content", "reasoning_details", *_TIME_KEYS),
}


def read_transcript(
    transcript: JsonValue, scratch: Scratch, *, label: str, actor: str
) -> StagedSession:
    """`transcript` is an object with `messages`. Raises `Broken` at the first fault."""
    line, fields = transcript
    with blaming(line):
        if not isinstance(fields["messages"], list | Spool) or not len(fields["messages"]):
            raise Invalid("`messages` must be a list with at least one message")
        fingerprint = _fingerprint(transcript, scratch)
        arrival = StagedSession(
            scratch, f"chat-{fingerprint}", label, user=as_user(fields.get("user"))
        )
        reader = _Reader(arrival, fields, run_id=fingerprint, actor=actor)
    for number, (at, message) in enumerate(items_of(fields["messages"], line), 1):
        with blaming(at, f"Message {number}: "):
            reader.read(message)
    with blaming(line):
        reader.close_opening()
    return arrival


class _Reader:
    def __init__(
        self, arrival: StagedSession, fields: JsonObject, *, run_id: str, actor: str
    ) -> None:
        self._arrival, self._run_id, self._actor = arrival, run_id, actor
        self._time = _time_of(fields)
        self._call_ids = parse.CallIds()
        self._has_title = False
        self._details = {key: value for key, value in fields.items() if key not in _FRAME_KEYS}
        self._tools = parse.tools_of(fields)
        self._opening: list[str] | None = []
        """The leading system messages, until a message of another role has come."""
        if system := fields.get("system"):
            self.read({"role": "system", "content": system})

    def read(self, message: Any) -> None:
        protocol = anthropic if anthropic.is_anthropic(message) else parse
        payloads = self._call_ids.pair(protocol.payloads_of(message))
        self._time = _time_of(message) or self._time
        self._note_losses(message, payloads)
        for payload in payloads:
            if not isinstance(payload, Instructions):
                self.close_opening()
                self._add(payload)
            elif self._opening is None:
                self._add(Notice(text=payload.text, kind=LATER_SYSTEM_MESSAGE))
            else:
                self._opening.append(payload.text)

    def close_opening(self) -> None:
        if self._opening is None:
            return
        if self._details:
            self._add(SystemAction(action="imported", details=self._details))
        if self._opening or self._tools:
            self._add(_instructions("\n\n".join(self._opening), self._tools))
        self._opening = None

    def _add(self, payload: Payload) -> None:
        event_id = f"{self._run_id}-{len(self._arrival.events) + 1}"
        draft = Draft(payload, event_id, run_id=self._run_id, occurred_at=self._time)
        event = pack(draft, self._actor)
        self._arrival.add(event)
        if isinstance(payload, UserMsg) and payload.text.strip() and not self._has_title:
            self._arrival.title += f" · {event.payload['text'][:200]}"
            self._has_title = True

    def _note_losses(self, message: JsonObject, payloads: list[Payload]) -> None:
        # A result's `name` repeats that of its call.
        known = _MESSAGE_KEYS | ({"name"} if message["role"] in ("tool", "function") else set())
        for key in message.keys() - known:
            if message[key] not in (None, "", [], {}):
                self._arrival.notes[f"The key {key[:40]!r} of a message was not kept."] += 1
        for payload in payloads:
            if lost := getattr(payload, "text", "").count(parse.NOT_KEPT):
                self._arrival.notes["An attachment was not kept; a note stands for it."] += lost


def _instructions(text: str, tools: tuple[ToolSpec, ...]) -> Instructions:
    """With a cap that leaves room for the conversation, however long the instructions are."""
    instructions = Instructions(text=text, tools=tools)
    needed = size_of_frame(instructions).ceiling
    if needed > MAX_INSTRUCTION_TOKENS:
        raise Invalid(f"Instructions and tools may take {MAX_INSTRUCTION_TOKENS:,} tokens at most")
    if 2 * needed <= instructions.limits.max_tokens:
        return instructions
    return Instructions(text=text, tools=tools, limits=Limits(max_tokens=2 * needed))


def _fingerprint(transcript: JsonValue, scratch: Scratch) -> str:
    """The same however the file is named or saved, but not for a second copy within it."""
    line, fields = transcript
    digest = sha256(_canonical(fields | {"messages": None}))
    for _, message in items_of(fields["messages"], line):
        digest.update(_canonical(message))
    digest.update(b"%d" % scratch.count(digest.hexdigest()))
    return digest.hexdigest()[:16]


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def _time_of(fields: JsonObject) -> int | None:
    for key in _TIME_KEYS:
        if fields.get(key) not in (None, ""):
            try:
                return nanoseconds(fields[key])
            except ValueError as error:
                raise Invalid(f"`{key}` is {str(fields[key])[:40]!r}. {error}") from error
    return None
