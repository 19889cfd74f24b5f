"""Accumulates a reply while it arrives. Each protocol has a subclass that knows its events."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

from sessions_app.errors import ModelError
from sessions_app.llm.layout import layout_of
from sessions_app.llm.replies import propose_call, split_thinking
from sessions_app.masking.mask import mask_text
from sessions_app.messages import Block, Finish, ProposedCall, Reply, Thinking, Usage
from sessions_app.values import JsonObject, well_formed

MAX_REPLY_CHARS = 1_000_000
MAX_CALLS = 128
UNKNOWN_KIND = "The call is of a kind that the console does not know, so it was not run."


class Growing:
    """A string attribute that `grow` extends. With `+=`, a long reply would take quadratic time."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> str:
        if instance is None:
            return ""
        pieces = vars(instance)[self._name]
        pieces[:] = ["".join(pieces)]
        return str(pieces[0])

    def __set__(self, instance: object, text: str) -> None:
        vars(instance)[self._name] = [text]


def grow(instance: object, attribute: str, piece: str) -> None:
    vars(instance)[attribute].append(piece)


@dataclass(eq=False)
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: Growing = Growing()
    wire: JsonObject = field(default_factory=dict)
    """The call's other fields, as the provider wrote them."""
    is_complete: bool = True
    is_known_kind: bool = True
    """False for a block that the console cannot read, and which a client might act on."""

    def proposed(self, *, refused: bool) -> ProposedCall:
        call = propose_call(
            self.id, self.name, self.arguments, cut_off=not self.is_complete, refused=refused
        )
        return call if self.is_known_kind or call.problem else replace(call, problem=UNKNOWN_KIND)


class ReplyReader(ABC):
    protocol = ""
    text = Growing()

    def __init__(self) -> None:
        self.text = ""
        self.calls: list[PartialCall] = []
        self.finish: Finish | None = None
        """None until the server says why the reply ended."""
        self.usage: Usage | None = None
        self.billed: float | None = None
        """The cost in US dollars, if the server states it."""
        self.is_closed = False
        """Whether the server has said that nothing follows."""
        self._size = 0

    @abstractmethod
    def read_event(self, event: JsonObject) -> None:
        """Take in one event of a stream."""

    @abstractmethod
    def read_document(self, document: JsonObject) -> None:
        """Take in a whole reply from a server that does not stream."""

    @abstractmethod
    def thinking(self) -> list[Thinking]:
        """Return the reasoning that came apart from the text."""

    def blocks(self) -> list[Block]:
        """Return the reply's blocks in order, if the protocol has any to keep."""
        return []

    def document(self) -> JsonObject:
        """Return the reply as a server that does not stream would have sent it.

        It holds exactly the calls in `calls`, as they now stand. Only the gateway needs this.
        """
        raise NotImplementedError

    def error_in(self, event: JsonObject) -> JsonObject | None:
        """Return the error that an event or a document carries in place of a reply."""
        return event if event.get("error") or event.get("object") == "error" else None

    def take(self, piece: Any) -> str:
        """Return a piece of the reply as text, counted against the limit on its size."""
        if piece is None:
            return ""
        text = piece if isinstance(piece, str) else json.dumps(piece, ensure_ascii=False)
        self._size += len(text)
        if self._size > MAX_REPLY_CHARS:
            raise ModelError(f"The reply passed the limit of {MAX_REPLY_CHARS:,} characters.")
        return text

    def read_cost(self, usage: JsonObject) -> None:
        cost = usage.get("cost")
        if isinstance(cost, int | float) and 0 <= cost < 1e6:
            self.billed = float(cost)

    def start_call(self) -> PartialCall:
        if len(self.calls) == MAX_CALLS:
            raise ModelError(f"The reply passed the limit of {MAX_CALLS} tool calls.")
        self.calls.append(PartialCall())
        return self.calls[-1]

    def end(self, finish: Finish) -> None:
        """Note why the reply ended, and leave one of each call that the server sent twice."""
        self.finish = finish
        kept: list[PartialCall] = []
        for call in self.calls:
            twins = [earlier for earlier in kept if self.may_repeat(earlier, call)]
            if stub := next((twin for twin in twins if _is_start_of(twin, call)), None):
                was_complete = stub.is_complete and _is_start_of(call, stub)
                stub.is_complete = was_complete or call.is_complete
                stub.id, stub.arguments = stub.id or call.id, call.arguments
                stub.wire = call.wire | stub.wire if was_complete else stub.wire | call.wire
            elif twins and finish != "stop" and object_in(call.arguments) is None:
                continue  # A repeat that was cut off need not be spelt as the first was.
            elif not any(_is_start_of(call, twin) for twin in twins):
                kept.append(call)
        self.calls = kept
        for call in kept if finish != "stop" else ():
            # A server may open several calls before it fills in any.
            if call is kept[-1] or not object_in(call.arguments):
                call.is_complete = False

    def may_repeat(self, earlier: PartialCall, later: PartialCall) -> bool:
        """Tell whether these could be one call. Some servers give distinct calls the same id."""
        return bool(earlier.id) and (earlier.id, earlier.name) == (later.id, later.name)

    def reply(self, model: str) -> Reply:
        thought, answer = split_thinking(self.text)
        thinking = self.thinking() + ([Thinking(text=thought, source="think")] if thought else [])
        return Reply(
            text=well_formed(answer),
            finish=self.finish or "stop",
            calls=tuple(call.proposed(refused=self.finish == "refusal") for call in self.calls),
            thinking=tuple(
                piece.model_copy(update={"text": well_formed(piece.text), "model": model})
                for piece in thinking
            ),
            # Servers that do not count send zeros, which would pass for a tiny request.
            usage=self.usage if self.usage and self.usage.input else None,
            cost=self.billed,
            layout=layout_of(self.blocks(), model, self.protocol),
        )


def text_block(text: str, sealed: JsonObject | None = None) -> Block:
    return Block(kind="text", chars=len(mask_text(well_formed(text))), sealed=sealed or None)


def object_in(arguments: str) -> JsonObject | None:
    """Parse a call's arguments. Return None unless they are blank or a whole JSON object."""
    try:
        parsed = json.loads(arguments.strip() or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def keep_fields(kept: JsonObject, fields: JsonObject) -> None:
    """Add an event's fields to those that came before. An empty value replaces nothing."""
    kept |= {key: value for key, value in fields.items() if value or not kept.get(key)}


def token_count(reported: JsonObject, key: str) -> int:
    count = reported.get(key)
    return int(count) if isinstance(count, int | float) and 0 < count < 2**31 else 0


def output_tokens(reported: JsonObject, input_key: str, output_key: str) -> int:
    """Count what was written. Some providers count reasoning only in the total."""
    beyond_input = token_count(reported, "total_tokens") - token_count(reported, input_key)
    return max(token_count(reported, output_key), beyond_input)


def _is_start_of(call: PartialCall, other: PartialCall) -> bool:
    """Tell whether a call has no arguments yet, or only those of the other, or their start."""
    written = object_in(call.arguments)
    if written is None:
        return other.arguments.strip().startswith(call.arguments.strip())
    return written in ({}, object_in(other.arguments))
