"""A reply while it arrives. Each protocol's reader fills one in."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from sessions_app.errors import ModelError
from sessions_app.llm.replies import propose_call, split_thinking, well_formed
from sessions_app.messages import Finish, Reply, Thinking, Usage
from sessions_app.values import JsonObject

MAX_REPLY_CHARS = 1_000_000
MAX_CALLS = 128


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


class ReplyReader(ABC):
    def __init__(self) -> None:
        self.text = ""
        self.calls: list[PartialCall] = []
        self.finish: Finish | None = None
        """None until the server says why the reply ended."""
        self.usage: Usage | None = None
        self.billed: float | None = None
        """The cost in US dollars, if the server states it."""
        self._size = 0

    @abstractmethod
    def read_event(self, event: JsonObject) -> None:
        """Take in one event of a stream."""

    @abstractmethod
    def read_document(self, document: JsonObject) -> None:
        """Take in a whole reply from a server that does not stream."""

    @abstractmethod
    def thinking(self) -> list[Thinking]:
        """The reasoning that came apart from the text."""

    def take(self, piece: Any) -> str:
        """A piece of the reply as text, counted against the limit on its size."""
        if piece is None:
            return ""
        text = piece if isinstance(piece, str) else json.dumps(piece, ensure_ascii=False)
        self._size += len(text)
        if self._size > MAX_REPLY_CHARS:
            raise ModelError(f"The reply passed the limit of {MAX_REPLY_CHARS:,} characters.")
        return text

    def start_call(self) -> PartialCall:
        if len(self.calls) == MAX_CALLS:
            raise ModelError(f"The reply passed the limit of {MAX_CALLS} tool calls.")
        self.calls.append(PartialCall())
        return self.calls[-1]

    def reply(self, model: str) -> Reply:
        thought, answer = split_thinking(self.text)
        thinking = self.thinking() + ([Thinking(text=thought, source="think")] if thought else [])
        cut = self.calls[-1] if self.calls and self.finish != "stop" else None
        return Reply(
            text=well_formed(answer),
            finish=self.finish or "stop",
            calls=tuple(
                propose_call(call.id, call.name, call.arguments, cut_off=call is cut)
                for call in self.calls
            ),
            thinking=tuple(
                piece.model_copy(update={"text": well_formed(piece.text), "model": model})
                for piece in thinking
            ),
            # Servers that do not count send zeros, which would pass for a tiny request.
            usage=self.usage if self.usage and self.usage.input else None,
            cost=self.billed,
        )


def token_count(reported: JsonObject, key: str) -> int:
    count = reported.get(key)
    return int(count) if isinstance(count, int | float) and 0 < count < 2**31 else 0
