"""The gateway's own errors, in the shape that each protocol's clients read."""

from django.http import JsonResponse

from sessions_app.errors import Refusal, TooOften, Unavailable
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.values import JsonObject

_OPENAI = PROTOCOLS["openai"]


class Paused(Refusal):
    status = 423
    code = "paused"


_INVALID = ("invalid_request_error", "invalid_request")
_KINDS = {
    401: ("authentication_error", "invalid_api_key"),
    403: ("permission_error", "forbidden"),
    404: ("invalid_request_error", "not_found"),
    405: ("invalid_request_error", "method_not_allowed"),
    409: ("invalid_request_error", "conflict"),
    413: ("invalid_request_error", "request_too_large"),
    423: ("permission_error", "paused"),
    429: ("insufficient_quota", "budget_exceeded"),
    500: ("server_error", "console_error"),
    502: ("server_error", "upstream_failed"),
    503: ("server_error", "console_unavailable"),
    504: ("server_error", "upstream_timeout"),
}


def error_body(
    status: int, message: str, kinds: tuple[str, str] | None = None, protocol: Protocol = _OPENAI
) -> JsonObject:
    kind, code = kinds or _KINDS.get(status, _INVALID)
    return protocol.writer.error_body(kind, code, message)


def error_response(
    status: int,
    message: str,
    *,
    retry: bool = False,
    kinds: tuple[str, str] | None = None,
    protocol: Protocol = _OPENAI,
) -> JsonResponse:
    """Answer with an error, and say whether to retry: SDKs would retry a spent budget, in vain."""
    body = error_body(status, message, kinds, protocol)
    response = JsonResponse(body, status=400 if status == 422 else status)
    response["X-Should-Retry"] = "true" if retry else "false"
    return response


def refusal_response(refusal: Refusal, protocol: Protocol = _OPENAI) -> JsonResponse:
    kinds = _KINDS.get(refusal.status, _INVALID)
    if isinstance(refusal, TooOften):
        kinds = ("rate_limit_error", "rate_limit_exceeded")
    elif kinds is _INVALID and refusal.code not in ("bad_request", "invalid"):
        kinds = (kinds[0], refusal.code)
    may_pass = isinstance(refusal, TooOften | Unavailable)
    response = error_response(
        refusal.status, str(refusal), retry=may_pass, kinds=kinds, protocol=protocol
    )
    return refusal.add_headers(response)


def protocol_at(path: str) -> Protocol:
    """Return the protocol whose clients call this path, and so can read its errors."""
    endings = ((each, each.path.removeprefix("/v1")) for each in PROTOCOLS.values())
    return next((each for each, ending in endings if f"/v1{ending}" in path), _OPENAI)
