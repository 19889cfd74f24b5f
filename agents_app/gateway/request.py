"""A client's request: checked, read into payloads, and given the hashes that recognise it."""

import json
from base64 import b32encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.crypto import salted_hmac

from sessions_app.context.entries import IMAGE_TOKENS, MESSAGE_OVERHEAD
from sessions_app.errors import Invalid, TooLarge
from sessions_app.llm.protocols.chat_completions.parse import payloads_of, tools_of
from sessions_app.llm.replies import split_thinking
from sessions_app.llm.spec import ModelSpec
from sessions_app.log.payloads import AssistantMsg, ToolCall, UserMsg
from sessions_app.log.registry import Payload
from sessions_app.log.token_count import estimate
from sessions_app.messages import ToolSpec
from sessions_app.values import JsonObject, dumps, storable

MAX_MESSAGES = 10_000
SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens"}


@dataclass(frozen=True)
class ClientMessage:
    sent: JsonObject
    role: str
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


def read_request(content: bytes, *, session_name: str, is_retry: bool) -> ClientRequest:
    parameters = _parsed(content)
    messages = parameters.pop("messages", None)
    if not isinstance(messages, list) or not messages:
        raise Invalid("`messages` must be a list of at least one message.")
    if len(messages) > MAX_MESSAGES:
        raise TooLarge(f"A request may hold at most {MAX_MESSAGES:,} messages.")
    # `safety_identifier` is OpenAI's successor to `user`.
    user = parameters.get("user") or parameters.get("safety_identifier") or ""
    if not isinstance(user, str):
        raise Invalid("`user` must be a string.")
    return ClientRequest(
        messages=[_read_message(place, message) for place, message in enumerate(messages)],
        parameters=parameters,
        tools=tools_of(parameters),
        user=user,
        session_name=session_name,
        is_retry=is_retry,
    )


def forwarded_parameters(given: JsonObject, spec: ModelSpec) -> JsonObject:
    """The agent's model replaces the client's. Its `extra_body` only fills in what is missing."""
    overruled = set() if given.get("stream") else {"stream_options"}
    if _OUTPUT_LIMITS & given.keys():
        overruled |= _OUTPUT_LIMITS  # OpenAI refuses a request that has both.
    defaults = {key: value for key, value in spec.extra_body.items() if key not in overruled}
    parameters = defaults | given | {"model": spec.model}
    options = parameters.get("stream_options") or {}
    if given.get("stream") and "stream_options" not in defaults and isinstance(options, dict):
        parameters["stream_options"] = options | {"include_usage": True}
    return parameters


def wants_usage(given: JsonObject) -> bool:
    options = given.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


def fingerprint(*parts: Any) -> str:
    """Keyed, because it is made from unmasked text and is stored."""
    text = json.dumps(parts, sort_keys=True)
    digest = salted_hmac("gateway", text, algorithm="sha256").digest()
    return b32encode(digest[:10]).decode().lower()


def reply_hash(payloads: Sequence[Payload]) -> str:
    """Blind to reasoning, white space, the layout of arguments, and fields that clients add."""
    text = "".join(payload.text for payload in payloads if isinstance(payload, AssistantMsg))
    calls = [
        (call.provider_id, call.name, call.arguments, call.raw_arguments)
        for call in payloads
        if isinstance(call, ToolCall)
    ]
    return fingerprint("assistant", "".join(split_thinking(text)[1].split()), calls)


def _parsed(content: bytes) -> JsonObject:
    try:
        body = json.loads(content)
        json.dumps(body, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Invalid("The body must be a JSON object with `messages`.")
    return body


def _read_message(place: int, message: Any) -> ClientMessage:
    try:
        payloads = payloads_of(message)
    except Invalid as problem:
        raise Invalid(f"messages[{place}]: {problem}.") from None
    role = message["role"].strip().lower()
    if role == "assistant":
        gist = reply_hash(payloads)
    else:
        labels = [message.get(key) for key in ("role", "name", "tool_call_id")]
        gist = fingerprint(labels, [_words(each) for each in payloads], _attachments(message))
    return ClientMessage(message, role, payloads, gist, exact=fingerprint(message))


def _attachments(message: JsonObject) -> list[Any]:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return [part for part in parts if isinstance(part, dict) and "text" not in part]


def _words(payload: Payload) -> str:
    if isinstance(payload, ToolCall):
        return f"{payload.name} {json.dumps(payload.arguments, ensure_ascii=False)}"
    return payload.content()
