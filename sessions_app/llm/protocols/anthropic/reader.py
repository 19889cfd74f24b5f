"""Reads replies in Anthropic's Messages protocol."""

from dataclasses import dataclass, field

from sessions_app.llm.errors import TransientError
from sessions_app.llm.protocols.anthropic.request import REDACTED_THINKING, THINKING
from sessions_app.llm.reader import (
    PartialCall,
    ReplyReader,
    grow,
    keep_fields,
    object_in,
    text_block,
    token_count,
)
from sessions_app.messages import Block, Finish, Thinking, Usage
from sessions_app.values import JsonObject

FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
    "schema_enforcement_failed": "length",
}
# Blocks on which no client acts. Any other is treated as a call.
_INERT = {"text", THINKING, REDACTED_THINKING, "server_tool_use", "mcp_tool_use"}
_INERT |= {"compaction", "container_upload", "fallback", "mcp_tool_listing"}
_STREAMED = ("text", "thinking", "partial_json")
_REPLACED = ("signature", "content", "encrypted_content")


def is_call(block: JsonObject) -> bool:
    return block["type"] not in _INERT and not block["type"].endswith("_tool_result")


@dataclass
class PartialThought:
    source: str
    text: str
    seal: str

    def piece(self) -> Thinking:
        key = "signature" if self.source == THINKING else "data"
        sealed = {key: self.seal} if self.seal else None
        return Thinking(text=self.text, source=self.source, sealed=sealed)


@dataclass
class _PartialBlock:
    start: JsonObject
    call: PartialCall | None
    pieces: dict[str, list[str]] = field(default_factory=dict)
    citations: list[JsonObject] = field(default_factory=list)
    is_input_streamed: bool = False

    def whole(self) -> JsonObject:
        block = dict(self.start)
        for key, pieces in self.pieces.items():
            if key == "partial_json":
                block["input"] = object_in("".join(pieces)) or block.get("input") or {}
            else:
                block[key] = (block.get(key) or "") + "".join(pieces)
        if self.citations:
            block["citations"] = [*(block.get("citations") or ()), *self.citations]
        return block


class AnthropicReader(ReplyReader):
    protocol = "anthropic"

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_PartialBlock] = []
        self._open: dict[int | None, _PartialBlock] = {}
        self._message: JsonObject = {}
        self._counts: JsonObject = {}

    def read_event(self, event: JsonObject) -> None:
        if self.is_closed:
            return
        block = self._open.get(event.get("index"))
        match event.get("type"):
            case "message_start":
                self._read_message(event["message"])
            case "content_block_start":
                self._open[event.get("index")] = self._start_block(event["content_block"])
            case "content_block_delta" if block:
                self._read_delta(block, event["delta"])
            case "content_block_delta" if event["delta"].get("type") == "text_delta":
                started = self._start_block({"type": "text", "text": event["delta"].get("text")})
                self._open[event.get("index")] = started
            case "content_block_stop" if block and event.get("incomplete"):
                self._withdraw(self._open.pop(event.get("index")))
            case "message_delta":
                beside = event.keys() - {"type", "delta", "usage"}
                keep_fields(self._message, event["delta"] | {key: event[key] for key in beside})
                self._read_usage(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self._read_finish(reason)
            case "message_stop":
                self.is_closed = True
                if not self.finish and (reason := self._message.get("stop_reason")):
                    self._read_finish(reason)

    def read_document(self, document: JsonObject) -> None:
        self._read_message(document | {"content": list(document["content"])})
        self._read_finish(document.get("stop_reason") or "")

    def thinking(self) -> list[Thinking]:
        thoughts = (_thought(block) for block in self._content())
        return [thought.piece() for thought in thoughts if thought]

    def blocks(self) -> list[Block]:
        blocks = []
        for block in self._content():
            if is_call(block):
                blocks.append(Block(kind="call"))
            elif block["type"] == "text":
                blocks += [text_block(block["text"])] if block.get("text") else []
            elif block["type"] in (THINKING, REDACTED_THINKING):
                blocks += [Block(kind="thinking")] if _thought(block) else []
            else:
                blocks.append(Block(kind="other", data=block))
        return blocks

    def document(self) -> JsonObject:
        document = self._message | {"content": self._content(), "usage": self._counts}
        if document.get("stop_reason") == "tool_use" and not self.calls:
            document["stop_reason"] = "end_turn"
        return document

    def _content(self) -> list[JsonObject]:
        """Return the blocks in order, less the calls that are no longer in `calls`."""
        kept = (block for block in self._blocks if not block.call or block.call in self.calls)
        return [_written(block.call) if block.call else block.whole() for block in kept]

    def _read_message(self, message: JsonObject) -> None:
        """Read a whole reply, or the opening of a stream, which may hold blocks already."""
        keep_fields(self._message, message)
        for index, block in enumerate(message.get("content") or ()):
            self._open[index] = self._start_block(block)
        self._read_usage(message.get("usage"))

    def _start_block(self, start: JsonObject) -> _PartialBlock:
        call = self.start_call() if is_call(start) else None
        if call:
            self.finish = None  # If the server had said that the reply was over, it was not.
            call.wire, call.is_known_kind = start, start["type"] == "tool_use"
            call.id, call.name = self.take(start.get("id")), self.take(start.get("name"))
            call.name = call.name if call.is_known_kind else call.name or start["type"]
            # A stream opens every call with an empty input, and the real one follows.
            if start.get("input") != {}:
                call.arguments = self.take(
                    start.get("input", None if call.is_known_kind else start)
                )
        elif start["type"] == "text":
            grow(self, "text", self.take(start.get("text")))
        else:
            self.take(start)
        self._blocks.append(_PartialBlock(dict(start), call))
        return self._blocks[-1]

    def _withdraw(self, block: _PartialBlock) -> None:
        """Leave out a block that the provider gave up, as its own document would."""
        self._blocks = [other for other in self._blocks if other is not block]
        self.calls = [call for call in self.calls if call is not block.call]
        texts = (other.whole() for other in self._blocks if other.start["type"] == "text")
        self.text = "".join(text.get("text") or "" for text in texts)

    def _read_delta(self, block: _PartialBlock, delta: JsonObject) -> None:
        for key, value in delta.items():
            if block.call:
                if key == "partial_json" and value:
                    self._read_input(block, block.call, self.take(value))
            elif key in _STREAMED:
                block.pieces.setdefault(key, []).append(piece := self.take(value))
                grow(self, "text", piece if key == "text" else "")
            elif key == "citation":
                block.citations.append(value)
            elif key in _REPLACED and value:
                self.take(value)
                block.start[key] = value

    def _read_input(self, block: _PartialBlock, call: PartialCall, piece: str) -> None:
        """Streamed input replaces the one that the block opened with."""
        if not block.is_input_streamed:
            call.arguments, call.wire = "", call.wire | {"input": {}}
        block.is_input_streamed = block.is_input_streamed or piece != "{}"
        grow(call, "arguments", piece)

    def _read_finish(self, reason: str) -> None:
        if reason == "server_timeout":
            raise TransientError(f"The server gave up in mid-reply ({reason}).")
        self.end(FINISHES.get(reason, "stop"))

    def _read_usage(self, usage: JsonObject | None) -> None:
        """Counts are running totals, and a later event may leave some out."""
        self._counts |= {key: count for key, count in (usage or {}).items() if count is not None}
        cache_read = token_count(self._counts, "cache_read_input_tokens")
        cache_write = token_count(self._counts, "cache_creation_input_tokens")
        self.usage = Usage(
            input=token_count(self._counts, "input_tokens") + cache_read + cache_write,
            output=token_count(self._counts, "output_tokens"),
            cache_read=cache_read,
            cache_write=cache_write,
        )


def _thought(block: JsonObject) -> PartialThought | None:
    if block["type"] not in (THINKING, REDACTED_THINKING):
        return None
    text, seal = block.get("thinking") or "", block.get("signature") or block.get("data") or ""
    return PartialThought(block["type"], str(text), str(seal)) if text or seal else None


def _written(call: PartialCall) -> JsonObject:
    """Write a call's block. An input that was cut off is empty, as in the provider's documents.

    Any other broken input stays text, since an empty one would make a call that can be run.
    """
    given = object_in(call.arguments)
    if not (call.is_known_kind or "input" in call.wire):
        return given or call.wire
    if given is None and call.is_complete:
        return call.wire | {"input": call.arguments}
    return call.wire | {"input": given or {}}
