"""Routes that show a session's context and shorten it."""

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from sessions_app.access.contexts import context_for, rebuilt_for
from sessions_app.access.policy import principal_of
from sessions_app.api.forms import Body
from sessions_app.context.checkpoints import correct_summary, request_summary, reset_context
from sessions_app.context.compaction import dropped_identifiers
from sessions_app.context.derive import chat_messages
from sessions_app.errors import NotFound
from sessions_app.log.payloads import ModelCall, Summary
from sessions_app.log.read import get_event
from sessions_app.log.schemas import Seq, ServedEvent, served
from sessions_app.models import Role
from sessions_app.values import JsonObject

router = Router(tags=["context"])


class ServedContext(BaseModel):
    messages: list[JsonObject]
    tokens: int
    at: int
    sections: dict[str, int] = Field(description="Estimated tokens by section.")
    clipped: dict[int, str] = Field(description="Why less is sent than was logged, by `seq`.")
    left_out: int = Field(description="Events that neither fit nor are covered by a summary.")


class ServedRequest(BaseModel):
    verdict: str = Field(description="`matches`, `differs`, `redacted` or `unsupported`.")
    body: JsonObject | None


class Dropped(BaseModel):
    identifiers: list[str]


class Correction(Body):
    text: str


@router.get("/sessions/{name}/context", response=ServedContext)
def get_context(request: HttpRequest, name: str, at: Seq | None = None) -> ServedContext:
    """What a model would be sent once event `at` was stored, in Chat Completions form."""
    principal = principal_of(request)
    context = context_for(principal, principal.session(name), at)
    return ServedContext(
        messages=chat_messages(context),
        tokens=context.tokens,
        at=context.at,
        sections=context.tokens_by_section(),
        clipped={entry.seq: entry.clipped for entry in context.entries if entry.clipped},
        left_out=context.left_out,
    )


@router.get("/sessions/{name}/events/{seq}/request", response=ServedRequest)
def get_request(request: HttpRequest, name: str, seq: int) -> ServedRequest:
    """The exact request of a model call, rebuilt from the log and checked against its digest."""
    principal = principal_of(request)
    session = principal.session(name)
    call = principal.require_seeing(get_event(session, seq)).body
    if not isinstance(call, ModelCall):
        raise NotFound(f"Event {seq} is not a model call.")
    rebuilt = rebuilt_for(principal, session, call)
    return ServedRequest(verdict=rebuilt.verdict, body=rebuilt.body)


@router.post("/sessions/{name}/summaries", response=ServedEvent)
def summarise_now(request: HttpRequest, name: str) -> ServedEvent:
    """Ask for a summary, which is written in the background."""
    principal = principal_of(request)
    return served(request_summary(principal.session(name, Role.OPERATOR), actor=principal.actor))


@router.get("/sessions/{name}/summaries/{seq}/dropped", response=Dropped)
def dropped(request: HttpRequest, name: str, seq: int) -> Dropped:
    """The ids, hosts and paths that a summary's source named and the summary does not."""
    principal = principal_of(request)
    session = principal.session(name)
    event = principal.require_seeing(get_event(session, seq))
    if not isinstance(event.body, Summary):
        raise NotFound(f"Event {seq} is not a summary.")
    return Dropped(identifiers=dropped_identifiers(session, event))


@router.post("/sessions/{name}/summaries/{seq}/correction", response=ServedEvent)
def correct(request: HttpRequest, name: str, seq: int, body: Correction) -> ServedEvent:
    principal = principal_of(request)
    session = principal.session(name, Role.OPERATOR)
    principal.require_reading("A correction", "SUMMARY")
    return served(correct_summary(session, seq, body.text, actor=principal.actor))


@router.post("/sessions/{name}/reset", response=ServedEvent)
def reset(request: HttpRequest, name: str) -> ServedEvent:
    """Start the context afresh. The log, standing orders and state stay."""
    principal = principal_of(request)
    return served(reset_context(principal.session(name, Role.OPERATOR), actor=principal.actor))
