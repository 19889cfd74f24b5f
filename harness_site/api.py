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
from pydantic import BaseModel, Field

from agents_app.api import (
    agents,
    alerts,
    analytics,
    approvals,
    cases,
    channels,
    clients,
    definitions,
    extractions,
    held,
    models,
    rehearsals,
    review,
    rules,
    runs,
    tool_sources,
    webhooks,
)
from agents_app.runs.queue import runs_under_way
from harness_site.operations import metrics
from harness_site.pages import queues
from harness_site.redaction import api as redactions
from harness_site.tracing import api as tracing
from memory_app import api as memories
from sessions_app.access.policy import principal_of
from sessions_app.access.rate_limit import check_rate_limit
from sessions_app.access.tokens import find_token
from sessions_app.api import (
    actions,
    audit,
    context,
    events,
    people,
    search,
    sessions,
    single_sign_on,
    stream,
    tokens,
    transfer,
)
from sessions_app.api.idempotency import View, idempotent
from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.errors import (
    Invalid,
    MethodNotAllowed,
    NotFound,
    Refusal,
    TooLarge,
    Unauthenticated,
    explain,
)
from sessions_app.models import Token
from sessions_app.values import storable
from sessions_app.work import jobs

logger = logging.getLogger(__name__)


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        return getattr(request, "auth", None) or find_token(token.strip())


def _rate_limited(view: View) -> View:
    """Apply the token's rate limit. Outermost, so that a refused request writes nothing."""

    @wraps(view)
    def limited(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            if token := BearerToken()(request):
                request.auth = token  # type: ignore[attr-defined]
                check_rate_limit(principal_of(request).actor)
            return _as_json(request, view(request, **arguments))
        except (Refusal, *STORAGE_FAILURES) as error:
            return api.on_exception(request, error)

    return limited


def _as_json(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    """Turn Ninja's plain-text refusal of a method into a JSON error."""
    if not isinstance(response, HttpResponseNotAllowed):
        return response
    refusal = _refused(request, MethodNotAllowed(f"This route takes only {response['Allow']}."))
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


class Error(BaseModel):
    detail: str = Field(description="The cause, for a person. Its wording may change.")
    code: str = Field(description="The cause, for a program. It is stable across releases.")


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        """Describe the error body once, and give it to every operation."""
        document = super().get_openapi_schema(**options)
        document["components"]["schemas"]["Error"] = Error.model_json_schema()
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
        for operations in document["paths"].values():
            for operation in operations.values():
                operation["responses"]["default"] = {"description": "Refused", "content": content}
        return document

    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Name an operation by its route, not our code, since generated clients use the name."""
        return "_".join([operation.methods[0].lower(), *re.findall(r"\w+", operation.path)])


api = Api(
    title="Harness Console",
    version="1",
    description="Any write may carry an `Idempotency-Key` header, which makes it safe to retry. "
    "An error is JSON with a `detail` that names the cause, and a stable `code`.",
    auth=BearerToken(),
    parser=JsonParser(),
    # Swagger would otherwise send the schema to its maker's online validator.
    docs=Swagger(settings={"validatorUrl": None}),
    docs_decorator=_for_users_and_tokens,
)
for module in (
    *(sessions, events, stream, actions, context, search, tracing, transfer, memories),
    *(
        agents,
        channels,
        clients,
        definitions,
        extractions,
        models,
        review,
        rules,
        runs,
        tool_sources,
        webhooks,
        approvals,
        held,
        alerts,
        analytics,
    ),
    *(cases, rehearsals),
    *(audit, redactions, metrics, queues),
    *(people, tokens, single_sign_on),
):
    api.add_router("", module.router)


class Backlog(BaseModel):
    backlog: int


@api.get("/status", response=Backlog, tags=["status"])
def status(request: HttpRequest) -> Backlog:
    """How much background work is under way, or due within seconds."""
    return Backlog(backlog=runs_under_way() + jobs.backlog())


def api_routes() -> tuple[list[URLPattern | URLResolver], str, str]:
    """The API's routes, for `path()`. They ask for a token, so they skip the sign-in redirect."""
    patterns, app, namespace = api.urls
    patterns = [*patterns, re_path("", _no_such_route)]
    for pattern in patterns:
        assert isinstance(pattern, URLPattern)
        pattern.callback = login_not_required(_rate_limited(idempotent(pattern.callback)))
    return patterns, app, namespace


@csrf_exempt
def _no_such_route(request: HttpRequest) -> HttpResponse:
    return _refused(request, NotFound("There is no such route. See /api/v1/docs."))


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return refusal.add_headers(api.create_response(request, refusal.body, status=refusal.status))


@api.exception_handler(AuthenticationError)
def _unauthenticated(request: HttpRequest, error: Exception) -> HttpResponse:
    detail = "Send a valid token as `Authorization: Bearer TOKEN`; see `harness token create`."
    return _refused(request, Unauthenticated(detail))


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    # Ninja's places begin with the source, and for a body also with the view's parameter.
    placed = [e | {"loc": e["loc"][2 if e["loc"][0] == "body" else 1 :]} for e in error.errors]
    if not request.body and error.errors[0]["loc"][0] == "body":
        return _refused(request, Invalid("The request needs a JSON body, if only {}."))
    return _refused(request, Invalid(explain(placed)))


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    cause = error.__cause__
    if isinstance(cause, Refusal):
        return _refused(request, cause)
    if isinstance(cause, RecursionError):
        return _refused(request, Invalid("The JSON is nested too deeply."))
    refusal = Refusal(f"{error}: {cause}" if cause else str(error))
    refusal.status = error.status_code
    return _refused(request, refusal)


@api.exception_handler(RequestDataTooBig)
def _too_large(request: HttpRequest, error: Exception) -> HttpResponse:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    return _refused(request, TooLarge(f"A request may hold at most {limit:,} bytes."))


def _storage_failed(request: HttpRequest, error: Any) -> HttpResponse:
    logger.error("Storage failed during %s %s.", request.method, request.path, exc_info=error)
    return _refused(request, as_refusal(error))


for failure in STORAGE_FAILURES:
    api.add_exception_handler(failure, _storage_failed)
