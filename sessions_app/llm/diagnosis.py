"""Turn a server's error into the right exception, with a sentence that says what to do."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from sessions_app.errors import ModelError
from sessions_app.llm.errors import (
    AccessRefused,
    ContextOverflow,
    PicturesRefused,
    QuotaSpent,
    SealsRefused,
    TransientError,
)
from sessions_app.llm.providers import AZURE
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.messages import ToolSpec

MAX_QUOTED_CHARS = 400
MAX_SEARCHED_CHARS = 20_000

OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceed_context_size_error|prompt is too long"
    r"|exceeds? (?:the )?(?:available |model's )?context (?:window|size|limit|length)"
    r"|longer than the maximum model length|context length is only"
    r"|exceeds the maximum number of tokens|input is too long|maximum prompt length"
    r"|too large for model with \d+ maximum|reduce the length of the messages"
    r"|greater than the context length|context length of only|exceeded model token limit",
    re.IGNORECASE,
)
WINDOW = re.compile(
    r'(?:context length is(?: only)?|maximum model length of|"n_ctx":|tokens >|\+ \d+ >'
    r"|context size \(|tokens allowed \(|maximum prompt length is|for model with"
    r"|context length of only|model token limit:) ?(\d[\d,]{2,10})"
)
NO_QUOTA = re.compile(
    r"insufficient[_ ](?:quota|balance|credits)|exceeded your current quota|billing_"
    r"|credit balance is too low|reached your specified .{0,20}usage limits"
    r"|quota (?:is |has been )?exhausted|spend(?:ing)?[_ ](?:limit|cap)"
    r"|monthly (?:\w+ ){0,2}(?:limit|cap|quota)",
    re.IGNORECASE,
)
# A limit per minute can be worded like a spent quota, or like a request that is too long.
PER_MINUTE = re.compile(r"per[ _]?min|retry in|retryDelay", re.IGNORECASE)
OVER_A_MINUTES_TOKENS = re.compile(r"Request too large.{0,300}\(TPM\): Limit (\d{1,10})")
STATED_DELAY = re.compile(r"(?:retryDelay\W{1,8}|(?:retry|try again) in )(\d{1,6}(?:\.\d+)?)s\b")
SEALS = re.compile(
    r"signature\W{1,3}in\W{1,3}thinking|data\W{1,3}in\W{1,3}redacted_thinking"
    r"|thinking\W{1,3}blocks?.{0,80}(?:cannot be modified|is bound to|does not match)"
    r"|(?:invalid|corrupted) thought.signature|thought.signature is (?:not |in)valid"
    r"|invalid_encrypted_content|encrypted (?:content|reasoning).{0,200}could not be"
    r"|without its required\W{1,3}(?:reasoning|following)|\brs_\w+\W{1,3}not found",
    re.IGNORECASE,
)
# An error in mid-stream has no status of its own.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
}
# A failed Response has a code and no type. These codes blame the request, so a retry cannot help.
BAD_REQUEST_CODE = re.compile(r"^invalid_|image|policy")
# OpenAI names the tool. Anthropic and Gemini give its place in the request's list.
BAD_SCHEMA = re.compile(
    r"Invalid schema for function \W{1,2}(?P<name>[\w-]+)"
    r"|(?:tools\.(?=\d+\.(?:custom\.)?input_schema)|function_declarations\[)(?P<place>\d{1,4})"
)
PICTURE = re.compile(r"image|multimodal|vision", re.IGNORECASE)
ADVICE = {
    r"(?:only supported in|[Uu]se|using) /?v1/responses|Function tools with reasoning_effort"
    r"|[Tt]ools.{0,200}not supported.{0,200}chat/completions": (
        'This model needs the Responses API. Set protocol = "responses".'
    ),
    r"Encrypted content is not supported|\binclude\b.{0,40}(?:not supported|unsupported)": (
        'Set send_reasoning = "never".'
    ),
    r"must alternate|Unexpected role": "Set strict_alternation = true.",
    r"max_completion_tokens'? instead": 'Set max_tokens_field = "max_completion_tokens".',
    r"reasoning_content.{0,60}passed back|Missing .reasoning_content": (
        'Set send_reasoning = "always".'
    ),
    r"reasoning.{0,60}(?:unsupported|not permitted)": 'Set send_reasoning = "never".',
    r"cache_control": "Set prompt_cache = false.",
    r"image_url|image input|multimodal": "If the model cannot read pictures, set vision = false.",
}


def diagnose(
    connection: Connection, status: int, body: str, headers: Mapping[str, str]
) -> ModelError:
    """The exception for an HTTP error."""
    if connection.api_key.strip():
        # Before any cut, which could leave part of the key behind.
        body = _without_key(body, connection.api_key.strip())
    said = f"The server answered {status}: {_quote(body)}"
    body = body[:MAX_SEARCHED_CHARS]
    if status in {413, 429} and PER_MINUTE.search(body):
        return TransientError(said + _rate_advice(body), _retry_after(headers, body))
    if status == 402 or NO_QUOTA.search(body):
        return QuotaSpent(f"The account's quota or credit is used up. {said}")
    if status == 401 or (status == 403 and "moderation" not in body) or "API_KEY_INVALID" in body:
        return AccessRefused(f"{_key_advice(connection)} {said}")
    if status == 413 or (status != 429 and OVERFLOW.search(body)):
        return _overflow(said, body)
    if SEALS.search(body):
        return SealsRefused(f"The model's earlier reasoning was refused. {said}")
    if status in {400, 422} and BAD_SCHEMA.search(said):
        return ModelError(f"{said} Simplify that schema.")
    advice = next((text for sign, text in ADVICE.items() if re.search(sign, body)), "")
    # llama.cpp reports what its chat template refuses as a 500, which no retry will cure.
    if status in {408, 429} or (status >= 500 and not advice):
        return TransientError(said, _retry_after(headers, body))
    if status in {404, 405}:
        advice = advice or _not_found_advice(connection.spec, body)
    elif 300 <= status < 400:
        advice = "Redirects are not followed; set base_url to the final address."
    error = (PicturesRefused if PICTURE.search(body) else ModelError)(f"{said} {advice}".strip())
    error.blames_request = status in {400, 403, 422} and not advice
    error.is_unexplained = status == 400 and not advice and type(error) is ModelError
    return error


def diagnose_event(connection: Connection, event: Mapping[str, Any]) -> ModelError:
    """The exception for an error that arrived in place of a reply, after a 200."""
    error = event.get("error")
    fields = error if isinstance(error, dict) else event
    code = fields.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        status = code
    else:
        by_code = 400 if BAD_REQUEST_CODE.search(str(code)) else 500
        status = STATUS_OF_TYPE.get(str(fields.get("type")), by_code)
    return diagnose(connection, status, json.dumps(event), {})


def tool_refused_in(error: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """Return the one of a request's tools whose schema this error's message blames, if any."""
    if not (found := BAD_SCHEMA.search(error)):
        return None
    blamed = (
        tool
        for place, tool in enumerate(tools)
        if tool.name == found["name"] or str(place) == found["place"]
    )
    return next(blamed, None)


def _overflow(said: str, body: str) -> ContextOverflow:
    stated = WINDOW.search(body)
    window = int(stated[1].replace(",", "")) if stated else None
    error = ContextOverflow(f"The request is too long for the model. {said}", window)
    error.is_unexplained = not OVERFLOW.search(body)  # A bare 413, which is taken at its word.
    return error


def _rate_advice(body: str) -> str:
    if limit := OVER_A_MINUTES_TOKENS.search(body):
        return f" If this goes on, set context_window to {limit[1]}, the account's limit a minute."
    return ""


def _without_key(text: str, key: str) -> str:
    """Mask the key where it is a whole word, since a local server's may be a single letter."""
    return re.sub(rf"(?<![\w-]){re.escape(key)}(?![\w-])", "[key]", text)


def _quote(body: str) -> str:
    """The server's own message, on one short printable line."""
    try:
        message = _message_in(json.loads(body)) or body
    except (ValueError, RecursionError):
        message = re.sub(r"<[^<>]*>", " ", body[:MAX_SEARCHED_CHARS])
    line = " ".join(message.split())
    if len(line) > MAX_QUOTED_CHARS:
        line = line[:MAX_QUOTED_CHARS] + "…"
    line = "".join(filter(str.isprintable, line)) or "(no message)"
    return line if line.endswith((".", "!", "?", "…")) else line + "."


def _message_in(error: Any) -> str:
    match error:
        case str():
            return error
        case {"message": str(message), "metadata": {"raw": str(upstream)}}:
            return f"{message}: {upstream}"
        case {"error": inner} | {"message": inner} | {"detail": inner} | [inner]:
            return _message_in(inner)
    return ""


def _key_advice(connection: Connection) -> str:
    variable = connection.spec.api_key_env
    if connection.api_key:
        return f"The API key in {variable or 'api_key'} was refused."
    if variable:
        return f"An API key is needed, and {variable} is not set."
    return "An API key is needed; set api_key_env or api_key."


def _not_found_advice(spec: ModelSpec, body: str) -> str:
    if "DeploymentNotFound" in body:
        return f"The model must be the name of a deployment, and {spec.model!r} is not."
    if "model" in body.lower():
        return f"Check that {spec.url} has a model called {spec.model!r}."
    if spec.protocol != "anthropic" and spec.served_by is not AZURE and "/v1" not in spec.url:
        return f"base_url usually ends in /v1; try {spec.url}/v1."
    return f"Check that {spec.url} speaks the {spec.protocol} protocol."


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    stated = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(stated))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(stated).timestamp() - time.time())
    delay = STATED_DELAY.search(body)
    return float(delay[1]) if delay else None
