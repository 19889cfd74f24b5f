"""Writes a Chat Completions stream to a client."""

import json
import time
from collections.abc import Iterable
from uuid import uuid4

from sessions_app.llm.protocols.chat_completions.reader import CALL_FIELDS, ChatCompletionsReader
from sessions_app.llm.sse import DONE
from sessions_app.llm.writer import Events, ReplyWriter
from sessions_app.values import JsonObject


def wants_usage(given: JsonObject) -> bool:
    options = given.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


class ChatCompletionsWriter(ReplyWriter):
    reader = ChatCompletionsReader
    _envelope: JsonObject | None = None
    """That of the first chunk, whose id all the others keep."""

    def keep_alive(self, *, visibly: bool) -> Events:
        yield self._chunk({})

    def finish(self, reply: JsonObject) -> Events:
        [choice] = reply["choices"]
        message, sent = choice["message"], self.relayed.document()["choices"][0]["message"]
        delta: JsonObject = {}
        for key, value in message.items():
            before = sent.get(key) or ""
            if key == "tool_calls":
                delta[key] = [call | {"index": index} for index, call in enumerate(value)]
            elif key != "role" and value and (rest := _beyond(before, value)):
                delta[key] = rest
        yield self._chunk(delta, reply)
        ending: JsonObject = {
            "index": 0,
            "delta": {},
            "finish_reason": choice.get("finish_reason") or "stop",
        }
        yield self._chunk({}) | {"choices": [ending]}
        if wants_usage(self.parameters) and reply.get("usage"):
            yield self._chunk({}) | {"choices": [], "usage": reply["usage"]}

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
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            self._has_met_a_call |= any(delta.get(field) for field in CALL_FIELDS)
            if not (self._has_met_a_call or choice.get("index")):
                chunk = self._chunk({k: v for k, v in delta.items() if k != "role"}, event)
                # A choice's `message`, like its finish, would give away what is held back.
                beside = choice.keys() - {"index", "delta", "message", "finish_reason"}
                chunk["choices"][0] |= {key: choice[key] for key in beside}
                yield chunk

    def _close(self) -> Events:
        if self.relayed.text:
            yield self._chunk({"content": "\n\n"})

    def _chunk(self, delta: JsonObject, source: JsonObject | None = None) -> JsonObject:
        given = {k: v for k, v in (source or {}).items() if k not in ("choices", "usage")}
        if self._envelope is None:
            own = {
                "id": f"chatcmpl-{uuid4().hex}",
                "created": int(time.time()),
                "model": self.model,
            }
            self._envelope = {key: given.get(key) or value for key, value in own.items()}
            delta = {"role": "assistant"} | delta
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return given | self._envelope | {"object": "chat.completion.chunk", "choices": [choice]}


def _beyond(sent: object, whole: object) -> object:
    """Return the part of a field that has not been sent."""
    if isinstance(sent, str) and isinstance(whole, str):
        return whole[len(sent) :]
    return (
        whole[len(sent) :]
        if isinstance(sent, list) and isinstance(whole, list)
        else not sent and whole
    )
