"""Writes a Messages stream to a client."""

import json
from uuid import uuid4

from sessions_app.llm.protocols.anthropic.reader import AnthropicReader, is_call
from sessions_app.llm.writer import WAITING, Events, ReplyWriter
from sessions_app.values import JsonObject

_ERROR_KINDS = {"server_error": "api_error", "insufficient_quota": "billing_error"}
_OPENING = ("id", "type", "role", "model", "content", "usage")
_STREAMED = {
    "text": {"text": "text_delta"},
    "thinking": {"thinking": "thinking_delta", "signature": "signature_delta"},
}


class AnthropicWriter(ReplyWriter):
    reader = AnthropicReader

    def __init__(self, model: str, parameters: JsonObject) -> None:
        self._has_opened = False
        self._blocks = 0
        """How many the client has been sent."""
        self._waiting_at: int | None = None
        super().__init__(model, parameters)

    def keep_alive(self, *, visibly: bool) -> Events:
        """Claude Code waits past ten minutes only for deltas of a block that has some text."""
        yield from self._open()
        if self._waiting_at is not None:
            yield _delta(self._waiting_at, {"type": "text_delta", "text": ""})
        elif visibly:
            yield from self._close()
            self._waiting_at = self._blocks
            yield self._start({"type": "text", "text": ""})
            yield _delta(self._waiting_at, {"type": "text_delta", "text": WAITING})
        else:
            yield {"type": "ping"}

    def finish(self, reply: JsonObject) -> Events:
        yield from self._open(reply)
        yield from self._close()
        for block in reply["content"][self._relayed_blocks :]:
            yield from self._whole(block)
        ending = {"stop_sequence": None} | {k: v for k, v in reply.items() if k not in _OPENING}
        usage = {"output_tokens": 0} | reply.get("usage", {})
        beside = {k: ending.pop(k) for k in ("context_management",) if k in ending}
        yield {"type": "message_delta", "delta": ending, "usage": usage, **beside}
        yield {"type": "message_stop"}

    @staticmethod
    def document_of(text: str, model: str, reply_id: str) -> JsonObject:
        return {
            "id": f"msg_{reply_id}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    @staticmethod
    def error_body(kind: str, code: str, message: str) -> JsonObject:
        own = {"not_found": "not_found_error", "request_too_large": "request_too_large"}
        kind = own.get(code) or _ERROR_KINDS.get(kind, kind)
        return {"type": "error", "error": {"type": kind, "message": message, "code": code}}

    def fail(self, body: JsonObject) -> Events:
        yield body | {"type": "error"}

    def _begin_reply(self) -> None:
        super()._begin_reply()
        self._relayed_blocks = 0
        self._open_at: dict[object, int] = {}
        """From the model's index of each block that is being relayed to the client's."""

    def _relay(self, event: JsonObject) -> Events:
        """What is relayed must be the first blocks of the document, since `finish` counts them."""
        index = event.get("index")
        match event.get("type"):
            case "message_start":
                self.is_holding_back |= bool(event["message"].get("content"))
                yield from self._open(event["message"])
            case "content_block_start":
                self.is_holding_back |= is_call(event["content_block"])
                if index in self._open_at:
                    yield _stop(self._open_at.pop(index))
                if not self.is_holding_back:
                    yield from self._open()
                    yield from self._stop_waiting()
                    self._open_at[index] = self._blocks
                    self._relayed_blocks += 1
                    yield event | self._start(event["content_block"])
            case "content_block_delta" if index in self._open_at:
                yield event | {"index": self._open_at[index]}
            case "content_block_stop" if index in self._open_at:
                self._relayed_blocks -= bool(event.get("incomplete"))
                yield event | {"index": self._open_at.pop(index)}
            case "content_block_delta" | "message_stop":
                self.is_holding_back = True
            case "ping":
                yield {"type": "ping"}

    def _open(self, message: JsonObject | None = None) -> Events:
        if not self._has_opened:
            self._has_opened = True
            message = message or self.document_of("", self.model, uuid4().hex)
            begun: JsonObject = message | {"content": [], "stop_reason": None}
            yield {"type": "message_start", "message": begun}

    def _close(self) -> Events:
        yield from map(_stop, self._open_at.values())
        self._open_at.clear()
        yield from self._stop_waiting()

    def _stop_waiting(self) -> Events:
        if self._waiting_at is not None:
            yield _stop(self._waiting_at)
            self._waiting_at = None

    def _start(self, block: JsonObject) -> JsonObject:
        self._blocks += 1
        return {"type": "content_block_start", "index": self._blocks - 1, "content_block": block}

    def _whole(self, block: JsonObject) -> Events:
        """Stream a block as the provider does: it opens empty, and its deltas fill it."""
        index, streamed = self._blocks, _STREAMED.get(block["type"], {})
        has_input = block["type"].endswith("tool_use")
        yield self._start(
            block | dict.fromkeys(streamed, "") | ({"input": {}} if has_input else {})
        )
        for key, kind in streamed.items():
            yield _delta(index, {"type": kind, key: block.get(key) or ""})
        if has_input:
            written = json.dumps(block.get("input", {}), ensure_ascii=False)
            yield _delta(index, {"type": "input_json_delta", "partial_json": written})
        yield _stop(index)


def _delta(index: int, delta: JsonObject) -> JsonObject:
    return {"type": "content_block_delta", "index": index, "delta": delta}


def _stop(index: int) -> JsonObject:
    return {"type": "content_block_stop", "index": index}
