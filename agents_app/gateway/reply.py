"""Reads what the model's server answers a client's request, with each of its choices."""

import json
from collections import defaultdict

from sessions_app.errors import ModelError
from sessions_app.llm.diagnosis import diagnose_event
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.llm.reader import ReplyReader
from sessions_app.llm.spec import Connection
from sessions_app.llm.sse import DONE, data_of
from sessions_app.values import JsonObject

MAX_CHOICES = 128
NONSENSE = (ModelError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class UpstreamReply:
    def __init__(
        self,
        connection: Connection,
        expected_choices: object,
        protocol: Protocol = PROTOCOLS["openai"],
    ) -> None:
        self.connection = connection
        self.protocol = protocol
        self.expected = max(1, expected_choices) if isinstance(expected_choices, int) else 1
        self.choices: dict[int, ReplyReader] = defaultdict(protocol.reader)
        self.first = self.choices[0]
        """It also holds the usage of the whole call."""
        self.event: JsonObject = {}
        """The latest event, if it could be read."""
        self.error: ModelError | None = None
        self.error_body: JsonObject | None = None
        """The server's own account of the error."""
        self.streamed = False
        self.closed = False
        """Whether the server has said that nothing follows."""

    @property
    def is_complete(self) -> bool:
        if self.closed or self.first.finish is None:
            return self.closed
        finished = sum(choice.finish is not None for choice in self.choices.values())
        return finished >= max(self.expected, len(self.choices))

    def fail(self, error: ModelError) -> None:
        """Note a failure. The first is the cause of any others."""
        self.error = self.error or error

    def read_document(self, content: bytes) -> None:
        self._read(content, whole=True)
        self.closed = True

    def read_event(self, event: bytes) -> bool:
        """Take in one server-sent event, and tell whether it holds usage and no choice."""
        data, self.event = data_of(event), {}
        if data == DONE and self.protocol.done_event:
            self.closed = True
            if self.first.finish is None and not self.error:
                self.first.read_event(self.protocol.done_event)
        elif data not in ("", DONE):
            self._read(data, whole=False)
        return bool(self.event.get("usage")) and not self.event.get("choices")

    def fail_on(self, error: Exception) -> None:
        """Turn what went wrong in handling the server's JSON into the reply's failure."""
        if not isinstance(error, ModelError):
            url, title = self.connection.spec.url, self.protocol.title
            error = ModelError(f"The answer from {url} is not in the {title} protocol.")
        self.fail(error)

    def _read(self, data: str | bytes, *, whole: bool) -> None:
        try:
            event = json.loads(data)
            if failure := self.first.error_in(event[0] if isinstance(event, list) else event):
                self.closed, self.error_body = True, failure
                raise diagnose_event(self.connection, failure)
            for index, alone in _by_choice(event):
                reader = self.choices[index]
                (reader.read_document if whole else reader.read_event)(alone)
            self.event = event
        except NONSENSE as error:
            self.fail_on(error)


def reader_of(protocol: Protocol, document: JsonObject) -> ReplyReader:
    reader = protocol.reader()
    reader.read_document(document)
    return reader


def _by_choice(event: JsonObject) -> list[tuple[int, JsonObject]]:
    """Split an event of Chat Completions that has other choices than the first."""
    choices = event.get("choices")
    if not (choices and any(choice.get("index") for choice in choices)):
        return [(0, event)]
    if any(choice.get("index") not in (None, *range(MAX_CHOICES)) for choice in choices):
        raise ModelError(f"The reply passed the limit of {MAX_CHOICES} choices.")
    return [(c.get("index") or 0, event | {"choices": [c | {"index": 0}]}) for c in choices]
