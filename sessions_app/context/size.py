"""The size of a context: the provider's own count where there is one, and estimates after it."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

from sessions_app.context.entries import Entry
from sessions_app.log.payloads import Instructions, ModelCall
from sessions_app.log.token_count import ceiling, estimate
from sessions_app.values import dumps

TOOL_PREAMBLE = 100
"""What a chat template adds to explain tools."""
MIN_CALIBRATION = 1_000
"""The least request to calibrate on. In less, the template would pass for a harsher tokenizer."""


@dataclass(frozen=True, slots=True)
class Size:
    tokens: int = 0
    ceiling: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.tokens + other.tokens, self.ceiling + other.ceiling)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.tokens - other.tokens, self.ceiling - other.ceiling)

    def times(self, ratio: float) -> "Size":
        """Scale to a provider that counts `ratio` tokens for each one that we estimate."""
        tokens = ceil(self.tokens * ratio)
        return Size(tokens, max(self.ceiling, tokens if ratio == 1 else ceil(tokens * 1.1)))


def size_of(entries: Iterable[Entry]) -> Size:
    tokens = worst = 0
    for entry in entries:
        tokens += entry.tokens
        worst += entry.ceiling
    return Size(tokens, worst)


def size_of_text(text: str) -> Size:
    tokens = estimate(text)
    return Size(tokens, ceiling(text, tokens))


def size_of_tools(instructions: Instructions) -> Size:
    if not instructions.tools:
        return Size()
    schemas = [{"type": "function", "function": tool.model_dump()} for tool in instructions.tools]
    return size_of_text(dumps(schemas)) + Size(TOOL_PREAMBLE, TOOL_PREAMBLE)


def size_of_frame(instructions: Instructions) -> Size:
    return size_of_text(instructions.text) + size_of_tools(instructions)


def reported_input(call: ModelCall) -> int | None:
    """The provider's count of a step's request, if it can be believed."""
    if not call.is_answered_step or call.usage is None or call.truncated:
        return None
    return call.usage.input or None


def ratio_of(call: ModelCall) -> float:
    reported = reported_input(call)
    if reported is None or call.estimate < MIN_CALIBRATION:
        return 1
    return min(max(1, reported / call.estimate), 4)


def looks_truncated(reported: int, estimated: int, request_bytes: int) -> bool:
    """Whether the server counted so few tokens that it must have dropped part of the request."""
    return reported < estimated * 0.55 and reported < request_bytes / 8
