"""Reads what the model's server answers, while it passes through unchanged."""

import json
from collections import defaultdict

from sessions_app.errors import ModelError
from sessions_app.llm.diagnosis import diagnose_event
from sessions_app.llm.protocols.chat_completions.reader import ChatCompletionsReader
from sessions_app.llm.spec import Connection
from sessions_app.llm.sse import DONE, data_of
from sessions_app.values import JsonObject

MAX_CHOICES = 128


class UpstreamReply:
    def __init__(self, connection: Connection, expected_choices: object) -> None:
        self.connection = connection
        self.expected = max(1, expected_choices) if isinstance(expected_choices, int) else 1
        self.choices: dict[int, ChatCompletionsReader] = defaultdict(ChatCompletionsReader)
        self.first = self.choices[0]
        """It also holds the usage of the whole call."""
        self.error: ModelError | None = None
        self.streamed = False
        self.closed = False
        """Whether the server has said that nothing follows."""

    @property
    def is_complete(self) -> bool:
        finished = sum(choice.finish is not None for choice in self.choices.values())
        return self.closed or finished >= max(self.expected, len(self.choices))

    def fail(self, error: ModelError) -> None:
        """The first failure is the cause of any others."""
        self.error = self.error or error

    def read_document(self, content: bytes) -> None:
        self._read(content, whole=True)
        self.closed = True

    def read_event(self, event: bytes) -> bool:
        """Take in one server-sent event, and tell whether it holds nothing but usage."""
        data = data_of(event)
        if data in ("", DONE):
            self.closed = self.closed or bool(data)
            return False
        chunk = self._read(data, whole=False)
        return bool(chunk.get("usage")) and not chunk.get("choices")

    def _read(self, data: str | bytes, *, whole: bool) -> JsonObject:
        try:
            chunk: JsonObject = json.loads(data)
            if chunk.get("error") or chunk.get("object") == "error":
                self.closed = True
                raise diagnose_event(self.connection, chunk)
            self._read_choices(chunk, whole=whole)
        except ModelError as error:
            self.fail(error)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            url = self.connection.spec.url
            self.fail(ModelError(f"The answer from {url} is not in the Chat Completions protocol."))
        else:
            return chunk
        return {}

    def _read_choices(self, chunk: JsonObject, *, whole: bool) -> None:
        self.first.read_event({"usage": chunk.get("usage")})
        for choice in chunk["choices"] if whole else chunk.get("choices") or []:
            if (index := choice.get("index") or 0) not in range(MAX_CHOICES):
                raise ModelError(f"The reply passed the limit of {MAX_CHOICES} choices.")
            reader, alone = self.choices[index], {"choices": [choice | {"index": 0}]}
            (reader.read_document if whole else reader.read_event)(alone)
