"""Replies in Anthropic's Messages protocol."""

from dataclasses import dataclass

from sessions_app.llm.protocols.anthropic.request import REDACTED_THINKING, THINKING
from sessions_app.llm.reader import PartialCall, ReplyReader, token_count
from sessions_app.messages import Finish, Thinking, Usage
from sessions_app.values import JsonObject

FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}


@dataclass
class PartialThought:
    source: str
    text: str
    seal: str

    def piece(self) -> Thinking:
        key = "signature" if self.source == THINKING else "data"
        sealed = {key: self.seal} if self.seal else None
        return Thinking(text=self.text, source=self.source, sealed=sealed)


class AnthropicReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._thoughts: list[PartialThought] = []
        self._blocks: dict[int | None, PartialCall | PartialThought | None] = {}
        self._counts: JsonObject = {}

    def read_event(self, event: JsonObject) -> None:
        match event.get("type"):
            case "message_start":
                self._read_usage(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event.get("index")] = self._start_block(event["content_block"])
            case "content_block_delta":
                self._read_delta(self._blocks.get(event.get("index")), event["delta"])
            case "message_delta":
                if reason := event["delta"].get("stop_reason"):
                    self.finish = FINISHES.get(reason, "stop")
                self._read_usage(event.get("usage"))

    def read_document(self, document: JsonObject) -> None:
        for block in document["content"]:
            self._start_block(block)
        self.finish = FINISHES.get(document.get("stop_reason", ""), "stop")
        self._read_usage(document.get("usage"))

    def thinking(self) -> list[Thinking]:
        return [thought.piece() for thought in self._thoughts if thought.text or thought.seal]

    def _start_block(self, block: JsonObject) -> PartialCall | PartialThought | None:
        kind = block["type"]
        if kind == "tool_use":
            call = self.start_call()
            call.id, call.name = self.take(block.get("id")), self.take(block.get("name"))
            # A stream opens every call with an empty input, and the real one follows.
            if block.get("input") != {}:
                call.arguments = self.take(block.get("input"))
            return call
        if kind in {THINKING, REDACTED_THINKING}:
            seal = self.take(block.get("signature") or block.get("data"))
            self._thoughts.append(PartialThought(kind, self.take(block.get("thinking")), seal))
            return self._thoughts[-1]
        if kind == "text":
            self.text += self.take(block.get("text"))
        return None

    def _read_delta(self, block: PartialCall | PartialThought | None, delta: JsonObject) -> None:
        if isinstance(block, PartialCall):
            block.arguments += self.take(delta.get("partial_json"))
        elif isinstance(block, PartialThought):
            block.text += self.take(delta.get("thinking"))
            block.seal += self.take(delta.get("signature"))
        if delta.get("type") == "text_delta":
            self.text += self.take(delta.get("text"))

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
