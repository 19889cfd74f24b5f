"""Files of spans in OTLP's JSON, as a collector's file exporter writes them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from sessions_app.log.files.scratch import Spool
from sessions_app.log.payloads import AssistantMsg, Instructions, ToolCall, ToolResult
from sessions_app.log.registry import Payload
from sessions_app.transfer.formats.otlp import conventions
from sessions_app.transfer.formats.otlp.spans import Span, decode_batch
from sessions_app.transfer.formats.transcript import Message, Reading, Transcript, expecting
from sessions_app.transfer.json_file import JsonValue, blaming
from sessions_app.values import JsonObject

Placed = tuple[int, Span]
_IGNORED = "A span that is neither a model call nor a tool's was skipped."


def is_record(record: JsonObject) -> bool:
    return "resourceSpans" in record or "resource_spans" in record


def read(records: JsonValue, reading: Reading) -> Iterator[Transcript]:
    """Yield a transcript for each conversation, or for each trace that names none."""
    traces: dict[str, Spool[Placed]] = defaultdict(lambda: Spool(reading.scratch))
    for line, batch in records.value:
        with blaming(line):
            for span in decode_batch(batch):
                traces[span.trace].append((line, span))
    conversations: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for trace, placed in traces.items():
        spans = [span for _, span in placed]
        if {"chat", "tool"} & set(map(conventions.kind_of, spans)):
            began = min(span.start for span in spans)
            conversations[conventions.conversation_of(spans) or trace].append((began, trace))
        else:
            reading.notes[_IGNORED] += len(spans)
    for name, members in conversations.items():
        own = [traces[trace] for _, trace in sorted(members)]
        first = list(own[0])
        user = conventions.user_of(span for _, span in first)
        yield Transcript(first[0][0], "trace", name, _Reader(reading.notes).all(own), user=user)


@dataclass
class _Reader:
    """Each span repeats the history before it, so a message is new if no span had it there."""

    notes: Counter[str]
    threads: dict[bytes, str] = field(default_factory=dict)
    """By the hash of each history so far, the sub-agent that it belongs to."""
    prompts: dict[str, Instructions] = field(default_factory=dict)
    awaited: list[tuple[ToolCall, str]] = field(default_factory=list)
    answered: set[str] = field(default_factory=set)
    """The calls whose results came from their own spans, and which a history will repeat."""

    def all(self, traces: list[Spool[Placed]]) -> Iterator[Message]:
        for placed in traces:
            lines = {span.id: line for line, span in placed}
            spans = {span.id: span for _, span in placed}
            for span in sorted(spans.values(), key=lambda span: span.end):
                with expecting(lines[span.id], f"The span {span.id}"):
                    for number, message in enumerate(self._messages(span, spans)):
                        message.line = lines[span.id]
                        message.key = f"{span.trace} {span.id} {number}"
                        yield message

    def _messages(self, span: Span, others: dict[str, Span]) -> Iterator[Message]:
        match conventions.kind_of(span):
            case "chat":
                yield from self._chat(span, conventions.tool_above(span, others))
            case "tool":
                yield from self._tool_run(span)
            case _:
                self.notes[_IGNORED] += 1

    def _chat(self, span: Span, thread: str) -> Iterator[Message]:
        chat, mark, new = conventions.read_chat(span, self.notes), b"", []
        if not (chat.messages or chat.reply):
            self.notes[conventions.NO_CONTENT] += 1
        has_prompt = bool(chat.messages) and isinstance(chat.messages[0][0], Instructions)
        for message in chat.messages[has_prompt:]:
            mark = _after(mark, message)
            if mark in self.threads:
                thread = self.threads[mark] if thread else ""
            else:
                new.append((mark, message))
        text = chat.messages[0][0].content() if has_prompt else ""
        prompt = Instructions(text=text, tools=chat.tools)
        if (text or chat.tools) and self.prompts.get(thread) != prompt:
            self.prompts[thread] = prompt
            yield Message(0, [prompt], span.start or None, sub_agent=thread)
        for each, message in new:
            self.threads[each] = thread
            if not self._is_repeated_result(message[0]):
                yield Message(0, message, span.start or None, sub_agent=thread)
        self.threads[_after(mark, chat.reply)] = thread
        self.awaited += [(each, thread) for each in chat.reply if isinstance(each, ToolCall)]
        yield Message(0, chat.reply, span.end or None, step=chat.call, sub_agent=thread)

    def _is_repeated_result(self, payload: Payload) -> bool:
        if not isinstance(payload, ToolResult):
            return False
        self.awaited = [each for each in self.awaited if each[0].call_id != payload.call_id]
        is_repeated = payload.call_id in self.answered
        self.answered.discard(payload.call_id)
        return is_repeated

    def _tool_run(self, span: Span) -> Iterator[Message]:
        run = conventions.read_tool_run(span)
        place = conventions.call_answered(run, [call for call, _ in self.awaited])
        if place is None:
            call, thread = run.call.model_copy(update={"call_id": run.call.call_id or span.id}), ""
            yield Message(0, [call], span.start or None)
        elif run.has_result:
            call, thread = self.awaited.pop(place)
        else:
            return
        self.answered.add(call.call_id)
        result = run.result.model_copy(update={"call_id": call.call_id})
        yield Message(0, [result], span.end or None, sub_agent=thread)


def _after(mark: bytes, message: list[Payload]) -> bytes:
    """Hash a history with one more message. A reply may come back without its reasoning."""
    said = (each for each in message if not isinstance(each, AssistantMsg) or each.text)
    words = "".join("".join(each.content() for each in said).split())
    return sha256(mark + words.encode(errors="replace")).digest()
