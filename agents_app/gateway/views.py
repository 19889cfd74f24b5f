"""The gateway's routes, under `/gateway/AGENT/v1`."""

import logging
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse

from agents_app.gateway.admit import Admitted, admit, authorise
from agents_app.gateway.errors import WrongMethod, error_response, refusal_response
from agents_app.gateway.proxy import ProxiedCall, in_thread
from agents_app.gateway.request import ClientRequest, read_request
from agents_app.models import Agent
from sessions_app.access.rate_limit import check_rate_limit
from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.errors import NotFound, Refusal, TooLarge
from sessions_app.llm.connections import read_spec

logger = logging.getLogger(__name__)

PREFIX = "/gateway/"
SESSION_HEADER = "X-Harness-Session"
USE_CHAT_COMPLETIONS = (
    "The gateway speaks Chat Completions, not the Responses API. With the openai package, call "
    "client.chat.completions.create(). With the OpenAI Agents SDK, call "
    'set_default_openai_api("chat_completions") or use OpenAIChatCompletionsModel. With LangChain, '
    "give ChatOpenAI use_responses_api=False."
)


class Gateway(ASGIHandler):
    """Django's handler without the pages' middleware, which parks a thread for each request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self.handle(scope, receive, send)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        try:
            response = await _answer(request)
        except Refusal as refusal:
            response = refusal_response(refusal)
        except STORAGE_FAILURES as failure:
            logger.exception("Storage failed during %s.", request.path)
            response = refusal_response(as_refusal(failure))
        except Exception:
            logger.exception("The gateway failed during %s.", request.path)
            response = error_response(500, "The console failed. Its own log has the cause.")
        response["X-Content-Type-Options"] = "nosniff"
        return response


async def _answer(request: HttpRequest) -> HttpResponseBase:
    routed = await in_thread(_route, request)
    if not isinstance(routed, Admitted):
        return routed
    response = await ProxiedCall(routed).respond()
    response[SESSION_HEADER] = routed.session.name.encode().decode("latin-1")
    return response


def _route(request: HttpRequest) -> HttpResponse | Admitted:
    name, _, route = request.path.removeprefix(PREFIX).partition("/")
    principal, agent = authorise(request.headers.get("Authorization", ""), name)
    check_rate_limit(principal.actor)
    match [step for step in route.split("/") if step]:
        case ["v1", "chat", "completions"]:
            _require("POST", request)
            return admit(principal, agent, _read(request))
        case ["v1", "models", *wanted]:
            _require("GET", request)
            model = _described_model(agent)
            return JsonResponse(model if wanted else {"object": "list", "data": [model]})
        case ["v1", "responses" | "conversations", *_]:
            raise Refusal(USE_CHAT_COMPLETIONS)
    raise NotFound(
        f"The gateway serves only /chat/completions and /models, under {PREFIX}{agent.name}/v1."
    )


def _require(method: str, request: HttpRequest) -> None:
    if request.method != method:
        raise WrongMethod(f"This route takes {method}.")


def _read(request: HttpRequest) -> ClientRequest:
    try:
        content = request.body
    except RequestDataTooBig:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        raise TooLarge(f"A request may hold at most {limit:,} bytes.") from None
    # Django reads headers as Latin-1, and a session's name may be in any script.
    name = request.headers.get(SESSION_HEADER, "").encode("latin-1").decode(errors="replace")
    retries = request.headers.get("X-Stainless-Retry-Count", "0")
    return read_request(content, session_name=name.strip(), is_retry=retries != "0")


def _described_model(agent: Agent) -> dict[str, str | int]:
    """Whichever model a client names, this is the one that answers."""
    model = read_spec(agent.definition.model).model
    return {"id": model, "object": "model", "created": 0, "owned_by": agent.name}
