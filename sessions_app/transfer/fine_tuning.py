"""Chat Completions JSON Lines for fine-tuning: unclipped, and in the order that a model reads."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from itertools import chain

from sessions_app.access.policy import Principal
from sessions_app.context.entries import Entry
from sessions_app.context.turns import Turn, arrange
from sessions_app.log.append import CONSOLE
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.forwarded import is_in_models_place, without_other_conversations
from sessions_app.log.payloads import (
    AssistantMsg,
    Checkpoint,
    Instructions,
    ModelCall,
    Notice,
    ToolCall,
    ToolResult,
)
from sessions_app.log.payloads.conversation import images_in
from sessions_app.messages import Call, Message, ToolSpec
from sessions_app.models import Session
from sessions_app.transfer.selection import good_runs, offered_tools, whole_log
from sessions_app.transfer.transcripts import LATER_SYSTEM_MESSAGE
from sessions_app.values import JsonObject, dumps

STRETCH = 200
"""Events are put in order a stretch at a time, so that memory stays flat."""
MAX_STRETCH = 10_000
"""Past this a stretch ends at any message, even if a call still waits for its result."""

History = list[tuple[Event, Entry | None]]


def write(principal: Principal, session: Session) -> Iterator[str]:
    return _Example(session).line(
        without_other_conversations(session, whole_log(principal, session))
    )


def write_good_runs(principal: Principal, session: Session) -> Iterator[str]:
    for events in good_runs(principal, session):
        yield from _Example(session).line(events)


class _Example:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._system = ""
        self._instructions = ""
        self._has_replied = False
        self._tools: dict[str, ToolSpec] = {}

    def line(self, events: Iterable[Event]) -> Iterator[str]:
        """One line, in pieces. There is none for a conversation in which nothing was said."""
        kept = map(blobs.whole, _without_replaced_replies(events))
        history = ((event, self._entry(event)) for event in kept)
        turns = (turn for part in _stretches(history) for turn in arrange(part, 0, whole=True))
        messages = (message for turn in turns for message in _messages(self._session, turn))
        if (first := next(messages, None)) is None:
            return
        system = [{"role": "system", "content": self._system}] if self._system.strip() else []
        for number, message in enumerate(chain(system, [first], messages)):
            yield ("," if number else '{"messages":[') + dumps(message)
        tools = [{"type": "function", "function": t.model_dump()} for t in self._tools.values()]
        yield "]" + (f',"tools":{dumps(tools)}' if tools else "") + "}\n"

    def _entry(self, event: Event) -> Entry | None:
        if (message := self._message(event)) is None:
            return None
        return Entry(message, event, images=images_in(event.body))

    def _message(self, event: Event) -> Message | None:
        match body := event.body:
            case None | Checkpoint():
                return None  # All that a summary stands for is here.
            case Instructions():
                return self._follow(body)
            case ToolResult():
                text = body.text if body.selected is None else body.selected
                return Message("tool", text, call_id=body.call_id)
            case ToolCall():
                self._has_replied = True
                return Message("assistant", calls=(Call(body.call_id, body.name, {}),))
            case AssistantMsg():
                self._has_replied = True
                return Message("assistant", body.text, thinking=body.thinking)
            case _:
                self._tools |= {tool.name: tool for tool in offered_tools(event)}
                note = body.note()
                return None if note is None else Message("user", note)

    def _follow(self, instructions: Instructions) -> Message | None:
        """Take in instructions. A line has one system message, so later ones become a message."""
        self._tools |= {tool.name: tool for tool in instructions.tools}
        earlier, self._instructions = self._instructions, instructions.text
        if not self._has_replied:
            self._system = instructions.text
        elif instructions.text != earlier:
            return Message("user", f"Your instructions are now:\n{instructions.text}")
        return None


def _without_replaced_replies(events: Iterable[Event]) -> Iterator[Event]:
    """Leave out each reply that a gateway's client threw away by having its step answered again."""
    pending: list[Event] = []  # From the latest reply's model call on.
    for event in events:
        if isinstance(event.body, ModelCall) and "reply" in event.body.inputs:
            if pending and _step_of(pending[0]) == _step_of(event):
                pending = [each for each in pending[1:] if each.caused_by != pending[0].event_id]
            yield from pending
            pending = [event]
        elif 0 < len(pending) < STRETCH:
            pending.append(event)
        else:
            yield from (*pending, event)
            pending = []
    yield from pending


def _step_of(call: Event) -> tuple[str | None, int | None]:
    return call.run_id, call.as_a(ModelCall).step


def _stretches(history: Iterable[tuple[Event, Entry | None]]) -> Iterator[History]:
    """Split the history into stretches, ahead of replies that nothing has to be moved past."""
    stretch: History = []
    open_calls: set[str] = set()
    last_input, is_answering = 0, False
    for event, entry in history:
        body = event.body
        may_cut = False
        if isinstance(body, ModelCall) and body.is_answered_step:
            may_cut, is_answering = body.built_at >= last_input, True
            open_calls.clear()
        elif entry and entry.message.role == "assistant":
            may_cut, is_answering = not (is_answering or open_calls), True
            open_calls.update(call.id for call in entry.message.calls)
        elif entry:
            last_input, is_answering = event.seq, False
            open_calls.discard(entry.message.call_id)
        is_overlong = len(stretch) >= MAX_STRETCH and entry and entry.message.role != "tool"
        if is_overlong or (may_cut and len(stretch) >= STRETCH):
            yield stretch
            stretch = []
        stretch.append((event, entry))
    yield stretch


def _messages(session: Session, turn: Turn) -> Iterator[JsonObject]:
    said = turn.said.message if turn.said else Message("assistant")
    if turn.said and said.role == "user":
        yield _input(turn.said)
        return
    reply: JsonObject = {"role": "assistant", "content": said.text or None}
    if reasoning := "".join(piece.text for piece in said.thinking):
        reply["reasoning_content"] = reasoning
    if (event := turn.said and turn.said.event) and is_in_models_place(session, event):
        # Later replies answer to it, so it stays, but with no weight in training.
        reply |= {"name": "console" if event.actor == CONSOLE else "operator", "weight": 0}
    calls = _calls(turn)
    yield reply | ({"tool_calls": calls} if calls else {})
    for call, result in zip(calls, turn.results, strict=True):
        yield {"role": "tool", "tool_call_id": call["id"], "content": result.message.text}
    # A tool's message holds only text, so its images follow as a user's.
    if images := tuple(image for result in turn.results for image in result.images):
        yield _input(Entry(Message("user"), images=images))


def _input(entry: Entry) -> JsonObject:
    body, text = entry.event and entry.event.body, entry.message.text
    if isinstance(body, Notice) and body.kind == LATER_SYSTEM_MESSAGE:
        return {"role": "system", "content": body.text}
    parts: list[JsonObject] = [{"type": "text", "text": text}] if text else []
    for image in entry.images:
        url = f"data:{image.media_type};base64,{b64encode(blobs.get(image.sha256)).decode()}"
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return {"role": "user", "content": parts if entry.images else text}


def _calls(turn: Turn) -> list[JsonObject]:
    """A turn's tool calls, under the provider's ids unless one is missing or repeated."""
    calls: dict[str, JsonObject] = {}
    for entry in turn.calls:
        assert entry.event is not None
        call = entry.event.as_a(ToolCall)
        call_id = call.provider_id or call.call_id
        while not call_id or call_id in calls:
            call_id = f"{call_id or 'call'}_{entry.seq}"
        arguments = call.raw_arguments or dumps(call.arguments)
        function = {"name": call.name or "unnamed", "arguments": arguments}
        calls[call_id] = {"id": call_id, "type": "function", "function": function}
    return list(calls.values())
