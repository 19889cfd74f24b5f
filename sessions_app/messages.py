"""Requests and replies in a form that belongs to no protocol."""

from dataclasses import dataclass
from typing import Literal

from sessions_app.values import JsonObject, Value

Finish = Literal["stop", "length", "refusal"]
MaxTokensField = Literal["max_tokens", "max_completion_tokens"]
SendReasoning = Literal["with_calls", "always", "never"]
ToolSchemas = Literal["portable", "inlined"]


class ToolSpec(Value):
    name: str
    description: str = ""
    parameters: JsonObject = {"type": "object", "properties": {}}


class ModelProfile(Value):
    """All that shapes a request's body. It is logged, so it holds no address and no secret."""

    name: str
    protocol: str
    model: str
    max_output_tokens: int | None = None
    max_tokens_field: MaxTokensField = "max_tokens"
    strict_alternation: bool = False
    send_reasoning: SendReasoning = "with_calls"
    vision: bool = True
    prompt_cache: bool = True
    extra_body: JsonObject = {}
    # Logged requests must rebuild exactly, so each default from here on is the older behaviour.
    tool_schemas: ToolSchemas | None = None
    """How schemas are rewritten. `inlined` is `portable` with every `$ref` replaced."""
    short_call_ids: bool = False
    signs_every_call: bool = False
    """A reply's first call gets Gemini's placeholder, if it has no signature of this model's."""
    sends_cache_control: bool = False
    """In OpenAI's protocols. In Anthropic's, `prompt_cache` alone decides."""
    omits_stream_options: bool = False


class Thinking(Value):
    """One piece of a model's reasoning."""

    text: str = ""
    source: str = ""
    """The field or block that it came in, which decides how it is sent back."""
    sealed: JsonObject | None = None
    """Signatures and encrypted data. Never masked, and valid only in the epoch that made them."""
    model: str = ""
    """The model that wrote it. No other model is sent it."""


class Block(Value):
    """One block of a reply. Its words and arguments are kept apart, where masking reaches them."""

    kind: Literal["thinking", "text", "call", "other"]
    chars: int = 0
    """For text, how much of the reply's masked text is this block's."""
    sealed: JsonObject | None = None
    """The provider's ids and signatures for it. Never masked."""
    data: JsonObject | None = None
    """The whole block, for a kind that the console has no use for."""


class Layout(Value):
    """The blocks of a reply in their order, which only the model that wrote them is sent."""

    model: str
    protocol: str
    blocks: tuple[Block, ...]


class Usage(Value):
    input: int
    """Every token of the request, cached or not."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class Picture:
    media_type: str
    base64: str


# A context builds hundreds of these two, and frozen ones take several times as long to build.
@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: JsonObject


@dataclass(slots=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    pictures: tuple[Picture, ...] = ()
    calls: tuple[Call, ...] = ()
    thinking: tuple[Thinking, ...] = ()
    call_id: str = ""
    is_error: bool = False
    layout: Layout | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """Each call in `messages` has a unique, legal id and is followed at once by its result."""

    profile: ModelProfile
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()


@dataclass(frozen=True, slots=True)
class ProposedCall:
    """A call as the model wrote it. One with a `problem` must not be run."""

    provider_id: str
    name: str
    arguments: JsonObject
    raw_arguments: str
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish: Finish = "stop"
    calls: tuple[ProposedCall, ...] = ()
    thinking: tuple[Thinking, ...] = ()
    usage: Usage | None = None
    cost: float | None = None
    """In US dollars, or None when the model's price is unknown."""
    latency_ms: int = 0
    retries: int = 0
    layout: Layout | None = None
    """None for reasoning, then text, then calls, with nothing attached to any of them."""
