"""Serves long-term memory over MCP, at `/mcp`: the tools `recall` and `remember`.

Each request stands alone, and is served within the scopes of its token.
"""

from collections.abc import Callable
from typing import Annotated, Any

from channels.db import database_sync_to_async
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types import ToolAnnotations
from pydantic import Field
from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent
from agents_app.tools.memory import RECALL_HITS, RECALL_TOKENS, answer_to
from memory_app.content import Content
from memory_app.learning.consolidation import MAX_PROPOSAL_CHARS, outcome_of
from memory_app.learning.direct import remember_for_client
from memory_app.placement.quoting import fit
from memory_app.retrieval.search import search_memories
from memory_app.scopes import SHARED, checked_scope, require_reach, require_recall
from sessions_app.access.policy import Principal
from sessions_app.access.rate_limit import check_rate_limit
from sessions_app.access.tokens import find_token
from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.errors import MethodNotAllowed, Refusal, Unauthenticated
from sessions_app.search.terms import MAX_QUERY_CHARS

_PRINCIPAL = "harness.principal"
_Scope = Annotated[str | None, Field(description="shared, agent:NAME or user:ID")]

server = MCPServer(
    "Harness Console",
    instructions="Long-term memory that people curate and agents share. Recall before you assume.",
    log_level="WARNING",
)


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
async def recall(
    context: Context,
    query: Annotated[str, Field(max_length=MAX_QUERY_CHARS)],
    scope: _Scope = None,
) -> str:
    """Search long-term memory: your own, what is shared, and `scope` if you give one."""
    return await _as_caller(context, _recall, query, scope)


@server.tool(annotations=ToolAnnotations(destructive_hint=False), structured_output=False)
async def remember(
    context: Context,
    text: Annotated[str, Field(max_length=MAX_PROPOSAL_CHARS)],
    scope: _Scope = None,
    replaces: int | None = None,
) -> str:
    """Keep a lasting fact, by default in your own scope. `replaces`: a memory that it corrects."""
    return await _as_caller(context, _remember, text, scope, replaces)


async def serve(scope: Any, receive: Any, send: Any) -> None:
    try:
        principal = await _in_thread(_authenticate, Headers(scope=scope).get("authorization", ""))
        if scope["method"] != "POST":
            raise MethodNotAllowed("This server takes POST. It keeps no stream and no session.")
    except Refusal as refusal:
        await JSONResponse(refusal.body, refusal.status, refusal.headers)(scope, receive, send)
        return
    # Daphne has no lifespan in which one manager could run, and a stateless one keeps nothing.
    manager = StreamableHTTPSessionManager(
        server._lowlevel_server, json_response=True, stateless=True
    )
    async with manager.run():
        await manager.handle_request(scope | {_PRINCIPAL: principal}, receive, send)


def _authenticate(authorization: str) -> Principal:
    scheme, _, secret = authorization.partition(" ")
    token = find_token(secret.strip()) if scheme.lower() == "bearer" else None
    if token is None:
        raise Unauthenticated("Send a console token as `Authorization: Bearer TOKEN`.")
    principal = Principal.of(token)
    check_rate_limit(principal.actor)
    return principal


def _recall(principal: Principal, query: str, scope: str | None) -> str:
    require_recall(principal)
    if scope:
        require_reach(principal, checked_scope(scope))
    # A token for every user must name the one that it means, or their memories would mingle.
    named = [each for each in principal.scopes if not each.endswith("*")]
    own = [scope] if scope else [each for each in named if _is_only_one(each, named)]
    scopes = list(dict.fromkeys([*own, _own_scope(principal), SHARED]))
    found = search_memories(query, scopes, RECALL_HITS)
    lines = [quoted.line for _, quoted in fit((hit.memory for hit in found.hits), RECALL_TOKENS)]
    return "\n".join([*(lines or ["Nothing was found."]), found.note]).strip()


def _remember(principal: Principal, text: str, scope: str | None, replaces: int | None) -> str:
    principal.require_writer()
    require_recall(principal)  # Its answer says what is known already.
    content = Content.checked(text=text.strip(), scope=scope or _own_scope(principal))
    require_reach(principal, content.scope)
    agent = Agent.objects.filter(name=principal.agent).first()
    usual = AgentDefinition.model_fields["memory_review"].default
    reviews = agent.definition.memory_review if agent else usual
    settled = remember_for_client(principal, content, replaces, reviews)
    return answer_to(outcome_of(*settled), replaces or 0)


def _own_scope(principal: Principal) -> str:
    return f"agent:{principal.agent}" if principal.agent else SHARED


def _is_only_one(scope: str, named: list[str]) -> bool:
    return not scope.startswith("user:") or sum(each.startswith("user:") for each in named) == 1


async def _as_caller(context: Context, function: Callable[..., str], *arguments: Any) -> str:
    request: Any = context.request_context.request
    try:
        answer: str = await _in_thread(function, request.scope[_PRINCIPAL], *arguments)
    except Refusal as refusal:
        raise ToolError(str(refusal)) from None
    return answer


async def _in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return await database_sync_to_async(function, thread_sensitive=False)(*arguments)
    except STORAGE_FAILURES as failure:
        raise as_refusal(failure) from failure
