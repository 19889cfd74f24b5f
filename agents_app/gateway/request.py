"""A client's request: checked, read into payloads, and given the hashes that recognise it."""

import json
from base64 import b32encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.crypto import salted_hmac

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
from sessions_app.messages import ToolSpec
from sessions_app.values import JsonObject, dumps, storable

MAX_MESSAGES = 10_000
SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens"}
_NOBODY = Caller()


@dataclass(frozen=True)
class ClientMessage:
    sent: JsonObject
    role: str
    """As in Chat Completions, so a user message that carries results has the role `tool`."""
    payloads: list[Payload]
    gist: str
    """A hash of what it says, which survives the reformatting that clients do to a reply."""
    exact: str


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
        spoken = (n for n, message in enumerate(self.messages) if message.role not in SYSTEM_ROLES)
        return max(spoken, default=0)

    @property
    def preamble(self) -> int:
        """How many system messages it begins with."""
        spoken = (n for n, message in enumerate(self.messages) if message.role not in SYSTEM_ROLES)
        return next(spoken, len(self.messages))

    def estimate_tokens(self) -> int:
        payloads = [payload for message in self.messages for payload in message.payloads]
        images = sum(len(payload.images) for payload in payloads if isinstance(payload, UserMsg))
        schemas = dumps(storable([tool.model_dump() for tool in self.tools]))
        words = "\n".join([schemas, *map(_words, payloads)])
        return estimate(words) + images * IMAGE_TOKENS + len(self.messages) * MESSAGE_OVERHEAD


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
    return ClientRequest(
        messages=[_read_message(place, each, protocol) for place, each in enumerate(messages)],
        parameters=parameters,
        tools=tools_of({"tools": protocol.history.tools_in(messages, parameters)}),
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
    text = json.dumps(parts, sort_keys=True)
    digest = salted_hmac("gateway", text, algorithm="sha256").digest()
    return b32encode(digest[:10]).decode().lower()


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
        body = json.loads(content)
        json.dumps(body, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Invalid("The body must be a JSON object.")
    return body


def _read_message(place: int, message: Any, protocol: Protocol) -> ClientMessage:
    try:
        payloads = protocol.history.payloads_of(message)
        exact = fingerprint(message)
    except Invalid as problem:
        raise Invalid(f"messages[{place}]: {problem}.") from None
    role = message["role"].strip().lower()
    words = [_words(each) for each in payloads]
    if role == "assistant":
        gist = reply_hash(payloads)
    elif protocol.name == "openai":  # Logs hold these hashes, so their form cannot change.
        labels = [message.get(key) for key in ("role", "name", "tool_call_id")]
        gist = fingerprint(labels, words, _attachments(message))
    else:
        # From what it says alone, since clients move cache markers and turn lists into strings.
        answered = [each.call_id for each in payloads if isinstance(each, ToolResult)]
        role = "tool" if answered else role
        gist = fingerprint(role, answered, words, list(binary_in(message)))
    return ClientMessage(message, role, payloads, gist, exact)


def _attachments(message: JsonObject) -> list[Any]:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return [part for part in parts if isinstance(part, dict) and "text" not in part]


def _words(payload: Payload) -> str:
    if isinstance(payload, ToolCall):
        return f"{payload.name} {json.dumps(payload.arguments, ensure_ascii=False)}"
    return payload.content()
