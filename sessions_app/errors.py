"""Refusals. Each carries a sentence for the person who asked, and the HTTP status that fits it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django.http import HttpResponse

Response = TypeVar("Response", bound=HttpResponse)


class Refusal(Exception):
    status = 400
    headers: Mapping[str, str] = {}

    def add_headers(self, response: Response) -> Response:
        for name, value in self.headers.items():
            response[name] = value
        return response


class Unauthenticated(Refusal):
    status = 401
    headers = {"WWW-Authenticate": "Bearer"}


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class TooOften(Refusal):
    status = 429

    def __init__(self, cause: str, seconds: int) -> None:
        super().__init__(f"{cause} Try again in {seconds} s.")
        self.headers = {"Retry-After": str(seconds)}


class Unavailable(Refusal):
    status = 503


def explain(problems: Sequence[Mapping[str, Any]], place: str = "") -> str:
    """Name pydantic's findings by place, as in `agents.fleet.tools[1].url: Field required`."""
    mistakes = []
    for problem in problems[:10]:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
        path = (place + "".join(steps)).removeprefix(".")
        unknown = problem["type"] == "extra_forbidden"
        cause = "Unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
        mistakes.append(f"{path}: {cause}" if path else cause)
    return "; ".join(mistakes)


class ModelError(Exception):
    """The call failed for good. The message is a sentence for the operator."""

    retries = 0
    blames_request = False
    """The server works, and would refuse these same messages again."""
