"""Writes a Responses stream to a client."""

import time
from collections.abc import Iterable
from itertools import count
from uuid import uuid4

from sessions_app.llm.protocols.responses import items
from sessions_app.llm.protocols.responses.reader import ResponsesReader
from sessions_app.llm.writer import Events, ReplyWriter
from sessions_app.values import JsonObject

_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_ABOUT_CALLS = ("response.function_call", "response.custom_tool_call")


class ResponsesWriter(ReplyWriter):
    reader = ResponsesReader

    def __init__(self, model: str, parameters: JsonObject) -> None:
        self._opening: JsonObject | None = None
        """The response as it was announced. Its id holds to the end."""
        self._output: list[JsonObject] = []
        """The items that the client has been sent."""
        self._numbers = count()
        super().__init__(model, parameters)

    @property
    def reply_id(self) -> str | None:
        return self._opening.get("id") if self._opening else None

    def keep_alive(self, *, visibly: bool) -> Events:
        """Codex waits past five minutes only for real events."""
        yield from self._open()
        yield {"type": "response.in_progress", "response": self._opening}

    def finish(self, reply: JsonObject) -> Events:
        yield from self._open(reply)
        first = len(self._output) - self._relayed_items
        self._output[first:] = reply["output"][: self._relayed_items]
        yield from self._close()
        for item in reply["output"][self._relayed_items :]:
            yield from self._whole(item)
        whole = reply | {"id": self.reply_id, "output": self._output}
        ending = "incomplete" if reply.get("status") == "incomplete" else "completed"
        yield {"type": f"response.{ending}", "response": whole}

    @staticmethod
    def document_of(text: str, model: str, reply_id: str) -> JsonObject:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        said = {"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": content}
        return {
            "id": f"resp_{reply_id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "completed",
            "output": [said | {"status": "completed"}],
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        }

    def fail(self, body: JsonObject) -> Events:
        """Codex reads the error in the response, and the SDKs the one beside it."""
        yield from self._open()
        error = body.get("error") or body
        failed = (self._opening or {}) | {"status": "failed", "error": error}
        yield {"type": "response.failed", "response": failed, "error": error}

    def encode(self, events: Iterable[JsonObject], *, is_last: bool = False) -> bytes:
        return super().encode(event | {"sequence_number": next(self._numbers)} for event in events)

    def _begin_reply(self) -> None:
        super()._begin_reply()
        self._relayed_items = 0
        self._open_at: dict[object, int] = {}
        """From the model's index of each item that is being relayed to the client's."""

    def _relay(self, event: JsonObject) -> Events:
        kind, place = str(event.get("type")), event.get("output_index")
        if "item" in event and items.is_call(event["item"]):
            self._has_met_a_call = True
        elif kind == "response.created":
            yield from self._open(event["response"])
        elif kind == "response.in_progress":
            yield from self.keep_alive(visibly=False)
        elif kind == _ADDED and not self._has_met_a_call and place not in self._open_at:
            yield from self._open()
            self._open_at[place] = len(self._output)
            self._output.append(event["item"])
            self._relayed_items += 1
            yield event | {"output_index": self._open_at[place]}
        elif place in self._open_at and not (self._has_met_a_call or kind.startswith(_ABOUT_CALLS)):
            if kind == _DONE:
                self._output[self._open_at[place]] = event["item"]
                yield event | {"output_index": self._open_at.pop(place)}
            elif kind != _ADDED and "response" not in event:
                yield event | {"output_index": self._open_at[place]}

    def _open(self, response: JsonObject | None = None) -> Events:
        if self._opening is None:
            response = response or self.document_of("", self.model, uuid4().hex)
            self._opening = response | {"status": "in_progress", "output": [], "usage": None}
            yield {"type": "response.created", "response": self._opening}

    def _close(self) -> Events:
        for index in self._open_at.values():
            yield {"type": _DONE, "output_index": index, "item": self._output[index]}
        self._open_at.clear()

    def _whole(self, item: JsonObject) -> Events:
        """Stream an item as the provider does: it opens empty, and its deltas fill it."""
        at: JsonObject = {"output_index": len(self._output)}
        about = at | {"item_id": item.get("id")}
        self._output.append(item)
        if items.kind_of(item) == "function_call":
            yield {"type": _ADDED, **at, "item": item | {"arguments": "", "status": "in_progress"}}
            kind, arguments = "response.function_call_arguments", item["arguments"]
            yield {"type": f"{kind}.delta", **about, "delta": arguments}
            yield {"type": f"{kind}.done", **about, "arguments": arguments, "name": item["name"]}
        elif items.kind_of(item) == "message":
            yield {"type": _ADDED, **at, "item": item | {"content": [], "status": "in_progress"}}
            for index, part in enumerate(item.get("content") or ()):
                yield from _part(part, about | {"content_index": index})
        else:
            yield {"type": _ADDED, **at, "item": item}
        yield {"type": _DONE, **at, "item": item}


def _part(part: JsonObject, about: JsonObject) -> Events:
    key = "refusal" if part["type"] == "refusal" else "text"
    kind, text = f"response.{part['type']}", part.get(key, "")
    yield {"type": "response.content_part.added", **about, "part": part | {key: ""}}
    yield {"type": f"{kind}.delta", **about, "delta": text, "logprobs": []}
    yield {"type": f"{kind}.done", **about, key: text, "logprobs": []}
    yield {"type": "response.content_part.done", **about, "part": part}
