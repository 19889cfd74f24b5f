"""The HTTP API: authentication, errors, and the routers of every app."""

import json
import logging
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.urls import URLPattern, URLResolver, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.operation import Operation
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import BaseModel

from agents_app.api import agents, alerts, analytics, approvals, definitions, models, rules, runs
from agents_app.runs.queue import runs_under_way
from harness_site.operations import metrics
from harness_site.redaction import api as redactions
from harness_site.tracing import api as tracing
from memory_app import api as memories
from sessions_app.access.policy import principal_of
from sessions_app.access.rate_limit import check_rate_limit
from sessions_app.access.tokens import find_token
from sessions_app.api import actions, audit, context, events, search, sessions, stream, transfer
from sessions_app.api.idempotency import View, idempotent
from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.errors import Refusal, TooLarge, Unauthenticated, explain
from sessions_app.models import Token
from sessions_app.values import storable
from sessions_app.work import jobs

logger = logging.getLogger(__name__)


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        return getattr(request, "auth", None) or find_token(token.strip())


def _received(view: View) -> View:
    """Outermost, so that a request over its rate is refused before anything is written."""

    @wraps(view)
    def received(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            if token := BearerToken()(request):
                request.auth = token  # type: ignore[attr-defined]
                check_rate_limit(principal_of(request).actor)
            return _as_json(request, view(request, **arguments))
        except (Refusal, *STORAGE_FAILURES) as error:
            return api.on_exception(request, error)

    return received


def _as_json(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    """Ninja refuses a method in plain text."""
    if not isinstance(response, HttpResponseNotAllowed):
        return response
    refusal = _error(request, 405, f"This route takes only {response['Allow']}.")
    refusal["Allow"] = response["Allow"]
    return refusal


def _for_users_and_tokens(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if request.user.is_authenticated or BearerToken()(request):
            return view(request, **arguments)
        return _unauthenticated(request, AuthenticationError())

    return guarded


class JsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        # Not orjson, which refuses half a surrogate pair, a BOM and UTF-16.
        return storable(json.loads(request.body))


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Generated clients name their methods by it, so it follows the route and not our code."""
        return "_".join([operation.methods[0].lower(), *re.findall(r"\w+", operation.path)])


api = Api(
    title="Harness Console",
    version="1",
    description="Any write may carry an `Idempotency-Key` header, which makes it safe to retry. "
    "An error is JSON with a `detail` that names the cause.",
    auth=BearerToken(),
    parser=JsonParser(),
    # Swagger would otherwise send the schema to its maker's online validator.
    docs=Swagger(settings={"validatorUrl": None}),
    docs_decorator=_for_users_and_tokens,
)
for module in (
    *(sessions, events, stream, actions, context, search, tracing, transfer, memories),
    *(agents, definitions, models, rules, runs, approvals, alerts, analytics),
    *(audit, redactions, metrics),
):
    api.add_router("", module.router)


class Backlog(BaseModel):
    backlog: int


@api.get("/status", response=Backlog, tags=["status"])
def status(request: HttpRequest) -> Backlog:
    """How much background work is under way, or due within seconds."""
    return Backlog(backlog=runs_under_way() + jobs.backlog())


def api_routes() -> tuple[list[URLPattern | URLResolver], str, str]:
    """For `path()`. These routes ask for a token, so the pages' redirect to sign in skips them."""
    patterns, app, namespace = api.urls
    patterns = [*patterns, re_path("", _no_such_route)]
    for pattern in patterns:
        assert isinstance(pattern, URLPattern)
        pattern.callback = login_not_required(_received(idempotent(pattern.callback)))
    return patterns, app, namespace


@csrf_exempt
def _no_such_route(request: HttpRequest) -> HttpResponse:
    return _error(request, 404, "There is no such route. See /api/v1/docs.")


def _error(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    return api.create_response(request, {"detail": detail}, status=status)


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return refusal.add_headers(_error(request, refusal.status, str(refusal)))


@api.exception_handler(AuthenticationError)
def _unauthenticated(request: HttpRequest, error: Exception) -> HttpResponse:
    detail = "Send a valid token as `Authorization: Bearer TOKEN`; see `harness token create`."
    return _refused(request, Unauthenticated(detail))


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    # Ninja's places begin with the source, and for a body also with the view's parameter.
    placed = [e | {"loc": e["loc"][2 if e["loc"][0] == "body" else 1 :]} for e in error.errors]
    if not request.body and error.errors[0]["loc"][0] == "body":
        return _error(request, 422, "The request needs a JSON body, if only {}.")
    return _error(request, 422, explain(placed))


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    cause = error.__cause__
    if isinstance(cause, Refusal):
        return _refused(request, cause)
    if isinstance(cause, RecursionError):
        return _error(request, 422, "The JSON is nested too deeply.")
    return _error(request, error.status_code, f"{error}: {cause}" if cause else str(error))


@api.exception_handler(RequestDataTooBig)
def _too_large(request: HttpRequest, error: Exception) -> HttpResponse:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    return _refused(request, TooLarge(f"A request may hold at most {limit:,} bytes."))


def _storage_failed(request: HttpRequest, error: Any) -> HttpResponse:
    logger.error("Storage failed during %s %s.", request.method, request.path, exc_info=error)
    return _refused(request, as_refusal(error))


for failure in STORAGE_FAILURES:
    api.add_exception_handler(failure, _storage_failed)
