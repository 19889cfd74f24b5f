"""The gateway's routes, under `/gateway/AGENT/v1`, and `/otlp/AGENT/v1/traces`."""

import gzip
import io
import logging
import re
import zlib
from typing import Any

import zstandard
from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse

from agents_app.gateway import passthrough
from agents_app.gateway.admit import Admitted, admit, authorise
from agents_app.gateway.client import Client, in_thread, start
from agents_app.gateway.errors import error_response, protocol_at, refusal_response
from agents_app.gateway.headers import SESSION_HEADER, TITLES, Caller
from agents_app.gateway.memory import Opening, extraction_for
from agents_app.gateway.passthrough import Passthrough
from agents_app.gateway.proxy import ProxiedCall
from agents_app.gateway.request import fingerprint, read_request
from agents_app.gateway.routing import gateway_path
from agents_app.gateway.traces import receive as traces
from agents_app.models import Agent
from sessions_app.access.rate_limit import check_rate_limit
from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.errors import Invalid, MethodNotAllowed, NotFound, Refusal, TooLarge
from sessions_app.llm.connections import read_spec
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.values import JsonObject

logger = logging.getLogger(__name__)

PREFIX = "/gateway/"
PREFIXES = (PREFIX, traces.PREFIX)
_PATH = re.compile(r"(?P<agent>[^/]*)(?:/sessions/(?P<session>[^/]+))?(?P<route>.*)", re.DOTALL)
_CLIENT = "harness.client"


class NoSockets(Refusal):
    status = 426
    code = "websocket_unsupported"


class Gateway(ASGIHandler):
    """Django's handler without the pages' middleware, which parks a thread for each request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        scope = scope | {_CLIENT: Client()}
        try:
            await self.handle(scope, receive, send)
        finally:
            scope[_CLIENT].hang_up()

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        client: Client = getattr(request, "scope", {}).get(_CLIENT) or Client()
        start(_answer(request, client))
        return await client.response()


async def _answer(request: HttpRequest, client: Client) -> None:
    protocol = protocol_at(request.path)
    try:
        routed = await in_thread(_route, request)
        if isinstance(routed, Opening):
            await extraction_for(routed.request.user)
            routed = await in_thread(admit, *routed)
        if isinstance(routed, Admitted):
            await ProxiedCall(routed, client).run()
        else:
            client.answer(await routed.response() if isinstance(routed, Passthrough) else routed)
    except Refusal as refusal:
        client.answer(refusal_response(refusal, protocol))
    except STORAGE_FAILURES as failure:
        logger.exception("Storage failed during %s.", request.path)
        client.answer(refusal_response(as_refusal(failure), protocol))
    except Exception:
        if not client.has_hung_up:  # Otherwise Django has closed the body that was being read.
            logger.exception("The gateway failed during %s.", request.path)
        failed = "The console failed. Its own log has the cause."
        client.answer(error_response(500, failed, protocol=protocol))


def _route(request: HttpRequest) -> HttpResponse | Admitted | Opening | Passthrough:
    path = _PATH.fullmatch(request.path.split("/", 2)[2])
    assert path is not None
    caller = Caller.of(request.headers, request.META.get("QUERY_STRING", ""))
    principal, agent = authorise(f"Bearer {caller.token}", path["agent"])
    check_rate_limit(principal.actor)
    steps = [step for step in path["route"].split("/") if step]
    route = "/".join(["", *steps])
    protocols = {gateway_path(each): each for each in PROTOCOLS.values()}

    if request.path.startswith(traces.PREFIX):
        if route != "/v1/traces":
            raise NotFound(f"Under {traces.PREFIX}{agent.name}, only /v1/traces is served.")
        _require("POST", request)
        return traces.receive(principal, agent, _content(request), request.content_type or "")
    if steps[:2] == ["v1", "models"]:
        _require("GET", request)
        return JsonResponse(_models(agent, "/".join(steps[2:])))
    if route == "/v1/responses" and request.method == "GET":
        raise NoSockets("The gateway has no WebSocket. Send the request with POST.")
    if (name := route.removeprefix("/v1/")) in passthrough.ROUTES:
        _require("POST", request)
        return Passthrough.of(agent, name, _content(request), caller)
    if route not in protocols:
        served = ", ".join(
            [*protocols, *(f"/v1/{name}" for name in (*passthrough.ROUTES, "models"))]
        )
        raise NotFound(f"Under {PREFIX}{agent.name}, the gateway serves {served}.")
    _require("POST", request)
    read = read_request(
        _content(request),
        session_name=_session_name(request, agent, caller, path["session"]),
        is_retry=request.headers.get("X-Stainless-Retry-Count", "0") != "0",
        protocol=protocols[route],
        caller=caller,
    )
    opening = Opening(principal, agent, read)
    return opening if opening.awaits_extraction() else admit(*opening)


def _require(method: str, request: HttpRequest) -> None:
    if request.method != method:
        raise MethodNotAllowed(f"This route takes {method}.")


def _session_name(request: HttpRequest, agent: Agent, caller: Caller, in_path: str | None) -> str:
    # Django reads headers as Latin-1, and a session's name may be in any script.
    given = request.headers.get(SESSION_HEADER, "").encode("latin-1").decode(errors="replace")
    if (name := given.strip() or in_path) or not (own := caller.own_session):
        return name or ""
    is_plain = own == TITLES or re.fullmatch("[0-9a-f-]{1,40}", own)
    return f"{agent.name}-{own if is_plain else fingerprint(own)}"


def _content(request: HttpRequest) -> bytes:
    """Return the body, decompressed, within the same limit either way."""
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    try:
        content = request.body
        if encoding != "identity":
            unpack = {"gzip": gzip.open, "zstd": zstandard.open}[encoding]
            content = io.BufferedReader(unpack(io.BytesIO(content))).read(limit + 1)  # type: ignore[operator]
    except RequestDataTooBig:
        content = None
    except (KeyError, OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise Invalid(
            "The body is not in its Content-Encoding, which may be gzip or zstd."
        ) from None
    if content is None or len(content) > limit:
        raise TooLarge(f"A request may hold at most {limit:,} bytes.")
    return content


def _models(agent: Agent, wanted: str) -> JsonObject:
    """Describe the agent's models, or the one that would answer, for every protocol's clients."""
    names = [
        read_spec(each).model for each in (agent.definition.model, *agent.definition.other_models)
    ]
    described = {
        name: {"id": name, "object": "model", "created": 0, "owned_by": agent.name}
        | {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
        for name in names
    }
    if wanted:
        return described.get(wanted) or described[names[0]]
    return {"object": "list", "data": list(described.values()), "has_more": False}
