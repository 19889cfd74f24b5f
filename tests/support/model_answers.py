"""The answers that a test can script for the model server, in terms of no protocol."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    arguments: str
    id: str | None = None
    """None lets the server choose a fresh id."""


@dataclass(frozen=True)
class Answer:
    text: str = ""
    reasoning: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    order: tuple[tuple[str, object], ...] = ()
    """Blocks in an order of their own, as `interleaved` makes them."""
    finish: str = "stop"
    """One of stop, length and refusal."""
    phases: tuple[str, ...] = ()
    """The `phase` of each text in turn, in a protocol that has them."""
    hidden_tokens: int = 0
    """Reasoning tokens that are counted only in the total, in a protocol that has one."""
    usage: bool | int | tuple[int, int] | None = True
    """True counts the request; None reports nothing; else input tokens, or (input, output)."""
    chunk_size: int = 16
    """Characters per streamed chunk."""
    plain: bool = False
    """Answer with one JSON document even when asked to stream."""
    events: tuple[dict | str, ...] | None = None
    """Stream exactly these, in place of all the above."""
    between: Callable[[int], object] | None = None
    """Run after each chunk with the number sent so far. It may block."""
    break_after: int | None = None
    """Drop the connection after this many chunks."""

    @property
    def blocks(self):
        """Each is ("reasoning", text), ("text", text) or ("call", ScriptedCall)."""
        calls = iter(self.calls)
        usual = [
            ("reasoning", self.reasoning),
            ("text", self.text),
            *[("call", 1)] * len(self.calls),
        ]
        blocks = ((kind, next(calls) if kind == "call" else it) for kind, it in self.order or usual)
        return [(kind, it) for kind, it in blocks if it]

    def pausing(self, between):
        return replace(self, between=between)

    def breaking_off(self, after=2):
        return replace(self, break_after=after)


@dataclass(frozen=True)
class Failure:
    status: int
    message: str = ""
    fields: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    body: dict | str | None = None


def say(text, **options):
    """An answer in words. The options are the fields of `Answer`."""
    return Answer(text=text, **options)


def call(name, /, **arguments):
    """An answer that calls one tool."""
    return calls((name, arguments))


def calls(*wanted, **options):
    """An answer with several calls, each `call(...)`, (name, arguments) or (name, arguments, id).

    Arguments given as a string are sent as they are, so they may be broken.
    """
    scripted = []
    for item in wanted:
        if isinstance(item, Answer):
            scripted += item.calls
        else:
            name, arguments, *call_id = item
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            scripted.append(ScriptedCall(name, text, *call_id))
    return Answer(calls=tuple(scripted), **options)


def think(text):
    return Answer(reasoning=text)


def interleaved(*parts, **options):
    """An answer with the blocks of several `think`, `say` and `call`, in that order."""
    return Answer(
        text="".join(part.text for part in parts),
        reasoning="".join(part.reasoning for part in parts),
        calls=tuple(each for part in parts for each in part.calls),
        order=tuple(block for part in parts for block in part.blocks),
        **options,
    )


def stream(*events, **options):
    """A stream of exactly these events: a dict is sent as JSON, a string as it is."""
    return Answer(events=events, **options)


def fail(
    status, message="Something went wrong.", *, retry_after=0, headers=(), body=None, **fields
):
    """An HTTP error. `fields` (code, type) join the error object; `body` replaces the whole body.

    Retry-After is 0 unless given, so that retries cost a test no time. None leaves it out.
    """
    wait = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Failure(status, message, fields, wait | dict(headers), body)
