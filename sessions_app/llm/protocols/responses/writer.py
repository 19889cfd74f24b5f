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

    def passes(self, event: JsonObject) -> bool:
        """Should the stream break, its error must name the same response, and number on."""
        if event.get("type") == "response.created":
            self._opening = event["response"]
        next(self._numbers)
        return True

    def keep_alive(self, *, visibly: bool) -> Events:
        """Codex waits past five minutes only for real events."""
        yield from self._open()
        yield {"type": "response.in_progress", "response": self._opening}

    def finish(self, reply: JsonObject) -> Events:
        yield from self._open(reply)
        unsent = self._complete_relayed(reply["output"])
        yield from self._end_open_items()
        for item in unsent:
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
        self._first = len(self._output)
        """The client's index of this reply's first item."""
        self._open_at: dict[object, int] = {}
        """From the model's index of each item that is being relayed to the client's."""

    def _relay(self, event: JsonObject) -> Events:
        kind, place = str(event.get("type")), event.get("output_index")
        self.is_holding_back |= kind.startswith(_ABOUT_CALLS) or (
            "item" in event and items.is_call(event["item"])
        )
        if kind == "response.created":
            yield from self._open(event["response"])
        elif kind == "response.in_progress":
            yield from self.keep_alive(visibly=False)
        elif self.is_holding_back or "response" in event:
            return
        elif kind == _ADDED:
            yield from self._relay_added(event, place)
        elif kind == _DONE and place in self._open_at:
            self._output[self._open_at[place]] = event["item"]
            yield event | {"output_index": self._open_at.pop(place)}
        elif place in self._open_at:
            yield event | {"output_index": self._open_at[place]}

    def _relay_added(self, event: JsonObject, place: object) -> Events:
        sent = {item.get("id") for item in self._output[self._first :]} - {None}
        if place in self._open_at or event["item"].get("id") in sent:
            self.is_holding_back = True  # The reader will tell whether it is a repeat.
            return
        yield from self._open()
        self._open_at[place] = len(self._output)
        self._output.append(event["item"])
        yield event | {"output_index": self._open_at[place]}

    def _complete_relayed(self, output: list[JsonObject]) -> list[JsonObject]:
        """Bring the items that were relayed up to date, and return those that were not.

        The list that ends a stream may have them in another order, or under new ids.
        """
        relayed, unsent = list(range(self._first, len(self._output))), output
        for label in (lambda item: (items.kind_of(item), item.get("id")), items.kind_of):
            unpaired, unsent = unsent, []
            for item in unpaired:
                alike = (n for n in relayed if label(self._output[n]) == label(item))
                if items.is_call(item) or (index := next(alike, None)) is None:
                    unsent.append(item)
                else:
                    relayed.remove(index)
                    self._output[index] = item
        return unsent

    def _open(self, response: JsonObject | None = None) -> Events:
        if self._opening is None:
            response = response or self.document_of("", self.model, uuid4().hex)
            self._opening = response | {"status": "in_progress", "output": [], "usage": None}
            yield {"type": "response.created", "response": self._opening}

    def _close(self) -> Events:
        self._complete_relayed(self.relayed.document()["output"])
        yield from self._end_open_items()

    def _end_open_items(self) -> Events:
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
