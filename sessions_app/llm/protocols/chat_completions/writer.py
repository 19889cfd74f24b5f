"""Writes a Chat Completions stream to a client."""

import json
import time
from collections.abc import Iterable
from uuid import uuid4

from sessions_app.llm.protocols.chat_completions.reader import CALL_FIELDS, ChatCompletionsReader
from sessions_app.llm.sse import DONE
from sessions_app.llm.writer import Events, ReplyWriter
from sessions_app.values import JsonObject

_ENVELOPE = ("id", "object", "created", "model", "usage")


def wants_usage(given: JsonObject) -> bool:
    options = given.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


class ChatCompletionsWriter(ReplyWriter):
    reader = ChatCompletionsReader
    _envelope: JsonObject | None = None
    """That of the first chunk, whose id all the others keep."""

    def passes(self, event: JsonObject) -> bool:
        """The gateway asks for the usage, which would surprise a client that did not."""
        is_usage = event.get("usage") and not event.get("choices")
        return not is_usage or wants_usage(self.parameters)

    def keep_alive(self, *, visibly: bool) -> Events:
        yield self._chunk({})

    def finish(self, reply: JsonObject) -> Events:
        [choice] = reply["choices"]
        message, sent = choice["message"], self.relayed.document()["choices"][0]["message"]
        delta: JsonObject = {}
        for key, value in message.items():
            if key == "tool_calls":
                delta[key] = [call | {"index": index} for index, call in enumerate(value)]
            elif key != "role" and (rest := _beyond(sent.get(key), value)):
                delta[key] = rest
        yield self._chunk(delta, reply)
        envelope = {key: value for key, value in reply.items() if key != "usage"} | self._chunk({})
        ending = {key: value for key, value in choice.items() if key != "message"}
        yield envelope | {"choices": [{"delta": {}, "finish_reason": "stop"} | ending]}
        if wants_usage(self.parameters) and reply.get("usage"):
            yield envelope | {"choices": [], "usage": reply["usage"]}

    @staticmethod
    def without_echoes(reply: JsonObject) -> JsonObject:
        """`logprobs` spell out a call token by token, and some servers add other such fields."""
        [choice] = reply["choices"]
        kept = {key: choice.get(key) for key in ("index", "message", "finish_reason")}
        return {key: reply[key] for key in _ENVELOPE if key in reply} | {"choices": [kept]}

    @staticmethod
    def document_of(text: str, model: str, reply_id: str) -> JsonObject:
        message = {"role": "assistant", "content": text}
        return {
            "id": f"chatcmpl-{reply_id}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def encode(self, events: Iterable[JsonObject], *, is_last: bool = False) -> bytes:
        lines = [*map(json.dumps, events), *[DONE] * is_last]
        return "".join(f"data: {line}\n\n" for line in lines).encode()

    def _relay(self, event: JsonObject) -> Events:
        """Relay deltas alone. What is beside them, such as `logprobs`, may run ahead of a call."""
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            self.is_holding_back |= any(delta.get(field) for field in CALL_FIELDS)
            if not (self.is_holding_back or choice.get("index")):
                yield self._chunk({k: v for k, v in delta.items() if k != "role"}, event)

    def _close(self) -> Events:
        if self.relayed.text:
            yield self._chunk({"content": "\n\n"})

    def _chunk(self, delta: JsonObject, source: JsonObject | None = None) -> JsonObject:
        if self._envelope is None:
            own = self.document_of("", self.model, uuid4().hex)
            self._envelope = {
                k: (source or {}).get(k) or own[k] for k in ("id", "created", "model")
            }
            delta = {"role": "assistant"} | delta
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return self._envelope | {"object": "chat.completion.chunk", "choices": [choice]}


def _beyond(sent: object, whole: object) -> object:
    """Return the part of a field that has not been sent."""
    if isinstance(sent, str | list) and isinstance(whole, str | list):
        return whole[len(sent) :]
    return None if sent else whole
