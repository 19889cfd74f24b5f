"""A client's request: checked, read into payloads, and given the hashes that recognise it."""

import hmac
import json
import math
import sys
from base64 import b32encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from itertools import repeat
from typing import Any

from django.conf import settings
from django.utils.encoding import force_bytes

from agents_app.gateway.headers import Caller
from agents_app.gateway.shapes import binary_in
from sessions_app.context.entries import IMAGE_TOKENS, MESSAGE_OVERHEAD
from sessions_app.errors import Invalid, TooLarge
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.protocols.chat_completions.parse import tools_of
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.llm.replies import split_thinking
from sessions_app.llm.spec import ModelSpec
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult, UserMsg
from sessions_app.log.registry import Payload
from sessions_app.log.token_count import estimate
from sessions_app.memo import by_content
from sessions_app.messages import ToolSpec
from sessions_app.values import JsonObject, dumps, storable

MAX_MESSAGES = 10_000
SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens"}
_NOBODY = Caller()
_sorted_json = json.JSONEncoder(sort_keys=True).encode

KNOWN_MESSAGES = 32_000
"""For so many, a process remembers the hashes and the size. It keeps none of their words."""
BLOCK = 25
"""It looks up so many at once. The rest, and a history that has shifted, go one by one."""
TOOL_LISTS, MAX_TOOLS_BYTES = 32, 500_000
"""How many lists of tools it remembers, and the largest."""

Measures = tuple[str, str, str, int]
"""A message's role, gist, exact hash and tokens."""


@dataclass
class ClientMessage:
    sent: JsonObject
    role: str
    """As in Chat Completions, so a user message that carries results has the role `tool`."""
    payloads: list[Payload]
    gist: str
    """A hash of what it says, which survives the reformatting that clients do to a reply."""
    exact: str
    tokens: int = 0
    protocol: Protocol = PROTOCOLS["openai"]


class _LazyMessage(ClientMessage):
    """Reads its payloads when they are first wanted, which for most of a history is never."""

    @classmethod
    def of(cls, sent: JsonObject, measures: Measures, protocol: Protocol) -> ClientMessage:
        role, gist, exact, tokens = measures
        message = cls(sent, role, [], gist, exact, tokens, protocol)
        del message.payloads
        return message

    @cached_property
    def payloads(self) -> list[Payload]:  # type: ignore[override]
        return self.protocol.history.payloads_of(self.sent)


@dataclass(frozen=True)
class ClientRequest:
    messages: list[ClientMessage]
    parameters: JsonObject
    """The rest of the body."""
    tools: tuple[ToolSpec, ...]
    user: str
    session_name: str
    is_retry: bool
    """Whether the client says so, as the official SDKs do."""
    protocol: Protocol = PROTOCOLS["openai"]
    caller: Caller = _NOBODY
    tools_tokens: int = 0

    @property
    def is_streamed(self) -> bool:
        return bool(self.parameters.get("stream"))

    @property
    def continues(self) -> str:
        """The provider's id of the history that these messages add to, if they are not whole."""
        return self.protocol.history.continues(self.parameters)

    @property
    def instructions(self) -> str:
        opening = self.messages[: self.preamble]
        return "\n\n".join(message.payloads[0].content() for message in opening)

    @property
    def last_input(self) -> int:
        """The position of the last message that is not a system message."""
        newest_first = reversed(range(len(self.messages)))
        return next((n for n in newest_first if self.messages[n].role not in SYSTEM_ROLES), 0)

    @property
    def preamble(self) -> int:
        """How many system messages it begins with."""
        spoken = (n for n, message in enumerate(self.messages) if message.role not in SYSTEM_ROLES)
        return next(spoken, len(self.messages))

    def estimate_tokens(self) -> int:
        return self.tools_tokens + sum([message.tokens for message in self.messages])


def read_request(
    content: bytes,
    *,
    session_name: str,
    is_retry: bool,
    protocol: Protocol = PROTOCOLS["openai"],
    caller: Caller = _NOBODY,
) -> ClientRequest:
    messages, parameters = protocol.history.split(parsed_body(content))
    if len(messages) > MAX_MESSAGES:
        raise TooLarge(f"A request may hold at most {MAX_MESSAGES:,} messages.")
    user = protocol.history.user_of(parameters) or ""
    if not isinstance(user, str):
        raise Invalid("`user` must be a string.")
    if parameters.get("background"):
        raise Invalid("A `background` response would never pass the gateway. Leave that out.")
    storable(parameters | {"tools": None})
    read = _read_messages(messages, protocol)
    tools, tools_tokens = _read_tools(protocol.history.tools_in(messages, parameters))
    return ClientRequest(
        messages=read,
        parameters=parameters,
        tools=tools,
        tools_tokens=tools_tokens,
        user=user,
        session_name=session_name,
        is_retry=is_retry,
        protocol=protocol,
        caller=caller,
    )


def forwarded_parameters(
    given: JsonObject, spec: ModelSpec, protocol: Protocol = PROTOCOLS["openai"]
) -> JsonObject:
    """Name the model that answers, and fill in from its `extra_body` what the client left out."""
    overruled = set() if given.get("stream") else {"stream_options"}
    if _OUTPUT_LIMITS & given.keys():
        overruled |= _OUTPUT_LIMITS  # OpenAI refuses a request that has both.
    extra = spec.extra_body if spec.protocol == protocol.name else {}
    defaults = {key: value for key, value in extra.items() if key not in overruled}
    parameters = defaults | given | {"model": spec.model}
    if given.get("stream") and "stream_options" not in defaults:
        return protocol.history.asking_for_usage(parameters)
    return parameters


def fingerprint(*parts: Any) -> str:
    """Hash the parts, with a key, because they are unmasked and the hash is stored."""
    digest = hmac.digest(_key_from(settings.SECRET_KEY), _sorted_json(parts).encode(), "sha256")
    return b32encode(digest[:10]).decode().lower()


@cache
def _key_from(secret: str) -> bytes:
    """Derive the key as Django's `salted_hmac` does, which stored hashes were made with."""
    return sha256(b"gateway" + force_bytes(secret)).digest()


def reply_hash(payloads: Sequence[Payload]) -> str:
    """Hash a reply, blind to reasoning, white space, JSON layout and fields that clients add."""
    text = "".join(payload.text for payload in payloads if isinstance(payload, AssistantMsg))
    calls = [
        (call.provider_id, call.name, call.arguments, call.raw_arguments)
        for call in payloads
        if isinstance(call, ToolCall)
    ]
    return fingerprint("assistant", "".join(split_thinking(text)[1].split()), calls)


def parsed_body(content: bytes) -> JsonObject:
    try:
        body = json.loads(content, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Invalid("The body must be a JSON object.")
    return body


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number[:40]} is not a finite number")
    return value


def _read_messages(messages: list[Any], protocol: Protocol) -> list[ClientMessage]:
    measures: list[Measures] = []
    for start in range(0, len(messages), BLOCK):
        block = messages[start : start + BLOCK]
        measure = _measure_block if len(block) == BLOCK else _measure_each
        measures += measure(block, start, protocol.name, settings.SECRET_KEY)
    return list(map(_LazyMessage.of, messages, measures, repeat(protocol)))


def _measure_each(block: list[Any], start: int, protocol: str, secret: str) -> list[Measures]:
    measures: list[Measures] = []
    try:
        measures.extend(_measure(message, protocol, secret) for message in block)
    except Invalid as problem:
        raise Invalid(f"messages[{start + len(measures)}]: {str(problem).rstrip('.')}.") from None
    return measures


_measure_block = by_content(KNOWN_MESSAGES // BLOCK)(_measure_each)


@by_content(TOOL_LISTS, MAX_TOOLS_BYTES)
def _read_tools(offered: Any) -> tuple[tuple[ToolSpec, ...], int]:
    storable(offered)
    tools = tools_of({"tools": offered})
    return tools, estimate(dumps(storable([tool.model_dump() for tool in tools])))


@by_content(KNOWN_MESSAGES // 8)
def _measure(message: Any, protocol: str, secret: str) -> Measures:
    """Check a message, and measure it. The hashes depend on `secret`."""
    storable(message)  # Refuses what is nested too deeply to be read.
    payloads = PROTOCOLS[protocol].history.payloads_of(message)
    role = message["role"].strip().lower()
    words = [_words(each) for each in payloads]
    if role == "assistant":
        gist = reply_hash(payloads)
    elif protocol == "openai":  # Logs hold these hashes, so their form cannot change.
        labels = [message.get(key) for key in ("role", "name", "tool_call_id")]
        gist = fingerprint(labels, words, _attachments(message))
    else:
        # From what it says alone, since clients move cache markers and turn lists into strings.
        answered = [each.call_id for each in payloads if isinstance(each, ToolResult)]
        role = "tool" if answered else role
        gist = fingerprint(role, answered, words, list(binary_in(message)))
    images = sum(len(each.images) for each in payloads if isinstance(each, UserMsg))
    tokens = estimate("\n".join(words)) + images * IMAGE_TOKENS + MESSAGE_OVERHEAD
    return sys.intern(role), gist, fingerprint(message), tokens


def _attachments(message: JsonObject) -> list[Any]:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return [part for part in parts if isinstance(part, dict) and "text" not in part]


def _words(payload: Payload) -> str:
    if isinstance(payload, ToolCall):
        return f"{payload.name} {json.dumps(payload.arguments, ensure_ascii=False)}"
    return payload.content()
