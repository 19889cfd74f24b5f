"""The gateway's own errors, in the shape that OpenAI's clients read."""

from django.http import JsonResponse

from sessions_app.errors import Refusal, TooOften, Unavailable
from sessions_app.values import JsonObject


class WrongMethod(Refusal):
    status = 405


class Paused(Refusal):
    status = 423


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


def error_body(status: int, message: str, kinds: tuple[str, str] | None = None) -> JsonObject:
    kind, code = kinds or _KINDS.get(status, ("invalid_request_error", "invalid_request"))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_response(
    status: int, message: str, *, retry: bool = False, kinds: tuple[str, str] | None = None
) -> JsonResponse:
    """Unless told otherwise, the SDKs retry a 409 and a spent budget, which changes nothing."""
    body = error_body(status, message, kinds)
    response = JsonResponse(body, status=400 if status == 422 else status)
    response["X-Should-Retry"] = "true" if retry else "false"
    return response


def refusal_response(refusal: Refusal) -> JsonResponse:
    kinds = ("rate_limit_error", "rate_limit_exceeded") if isinstance(refusal, TooOften) else None
    may_pass = isinstance(refusal, TooOften | Unavailable)
    response = error_response(refusal.status, str(refusal), retry=may_pass, kinds=kinds)
    return refusal.add_headers(response)
