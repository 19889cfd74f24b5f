"""Writes one streamed response to a client, out of one reply of the model or several.

Text and reasoning are relayed as they arrive. From a reply's first call on, nothing is. What is
sent once the calls are allowed is written from the reader's document, so a client gets exactly the
calls that were judged, however the server had spelt them.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from sessions_app.llm.reader import ReplyReader
from sessions_app.values import JsonObject

WAITING = "[Waiting for an operator in Harness Console.]"
"""Shown to a client that gives up on a stream without text. It is taken out of later requests."""

Events = Iterator[JsonObject]


class ReplyWriter(ABC):
    reader: type[ReplyReader]

    def __init__(self, model: str, parameters: JsonObject) -> None:
        self.model = model
        self.parameters = parameters
        """Those of the client's request."""
        self.earlier_text: str | None = None
        """The text that the client was sent of abandoned replies, if there have been any."""
        self._begin_reply()

    @property
    def reply_id(self) -> str | None:
        """The id that the client was given, in a protocol whose later requests can name it."""
        return None

    def passes(self, event: JsonObject) -> bool:
        """Follow a stream that is not held back, and tell whether this event is for the client."""
        return True

    def relay(self, event: JsonObject) -> list[JsonObject]:
        """Return what the client may have now of one event of the model's stream."""
        passed = list(self._relay(event))
        for each in passed:
            self.relayed.read_event(each)
        return passed

    def abandon(self) -> list[JsonObject]:
        """Close what was sent of this reply. Another follows in the same response."""
        closing = list(self._close())
        self.earlier_text = (self.earlier_text or "") + self.relayed.text
        self._begin_reply()
        return closing

    @abstractmethod
    def keep_alive(self, *, visibly: bool) -> Events:
        """Yield what keeps clients waiting, opening the response if need be."""

    @abstractmethod
    def finish(self, reply: JsonObject) -> Events:
        """Yield whatever of the reply's document was not relayed, and end the response."""

    def fail(self, body: JsonObject) -> Events:
        """Yield the events that end the response with an error."""
        yield body

    @staticmethod
    @abstractmethod
    def document_of(text: str, model: str, reply_id: str) -> JsonObject:
        """Return the document of a reply that no model wrote."""

    @staticmethod
    def without_echoes(reply: JsonObject) -> JsonObject:
        """Take out of a reply whose calls were changed what may repeat them as they were."""
        return reply

    @staticmethod
    def error_body(kind: str, code: str, message: str) -> JsonObject:
        """Return an error as this protocol's clients read it. `kind` is OpenAI's word for it."""
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def encode(self, events: Iterable[JsonObject], *, is_last: bool = False) -> bytes:
        return "".join([f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events]).encode()

    def _begin_reply(self) -> None:
        self.relayed = self.reader()
        self.is_holding_back = False
        """Whether a call has begun, or the stream is too odd to relay any further."""

    @abstractmethod
    def _relay(self, event: JsonObject) -> Events: ...

    @abstractmethod
    def _close(self) -> Events: ...
