"""The errors that turn a request down, each with a sentence, a stable code and an HTTP status."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from django.http import HttpResponse

Response = TypeVar("Response", bound="HttpResponse")


class Refusal(Exception):
    """A request that is turned down. People read its sentence, and programs its `code`."""

    status = 400
    code = "bad_request"
    """Stable across releases. Give one of its own to any cause that a client could act on."""
    headers: Mapping[str, str] = {}

    def __init__(self, *sentence: object, code: str = "") -> None:
        super().__init__(*sentence)
        self.code = code or self.code

    @property
    def body(self) -> dict[str, str]:
        """The refusal as the API sends it."""
        return {"detail": str(self), "code": self.code}

    def add_headers(self, response: Response) -> Response:
        for name, value in self.headers.items():
            response[name] = value
        return response


class Unauthenticated(Refusal):
    status = 401
    code = "unauthenticated"
    headers = {"WWW-Authenticate": "Bearer"}


class Forbidden(Refusal):
    status = 403
    code = "forbidden"


class NotFound(Refusal):
    status = 404
    code = "not_found"


class MethodNotAllowed(Refusal):
    status = 405
    code = "method_not_allowed"


class Conflict(Refusal):
    status = 409
    code = "conflict"


class TooLarge(Refusal):
    status = 413
    code = "too_large"


class Invalid(Refusal):
    status = 422
    code = "invalid"


class TooOften(Refusal):
    status = 429
    code = "rate_limited"

    def __init__(self, cause: str, seconds: int, code: str = "") -> None:
        super().__init__(f"{cause} Try again in {seconds} s.", code=code)
        self.headers = {"Retry-After": str(seconds)}


class Unavailable(Refusal):
    status = 503
    code = "unavailable"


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
    """A model call failed for good. The message is a sentence for the operator."""

    retries = 0
    blames_request = False
    """The server works, and would refuse these same messages again."""
    is_outage = False
    """The model is unreachable, overloaded or out of quota, so another one might answer."""
    is_unexplained = False
    """A 400 or 413 in words that are not recognised. The request may simply be too long."""
