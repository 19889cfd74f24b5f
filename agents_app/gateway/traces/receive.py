"""Takes a batch of spans over OTLP, and finds each one's session."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.db import transaction
from django.http import HttpResponse, JsonResponse

from agents_app.access import require_user
from agents_app.gateway.matching import find_conversation
from agents_app.gateway.request import fingerprint, parsed_body
from agents_app.gateway.traces.recording import TracedCall, record_call, record_tool_run
from agents_app.models import Agent, Waypoint
from sessions_app.access.policy import Principal
from sessions_app.errors import Conflict, Invalid, TooLarge
from sessions_app.log.append import locked
from sessions_app.models import Session
from sessions_app.transfer.formats.otlp import conventions
from sessions_app.transfer.formats.otlp.spans import Span, decode_batch
from sessions_app.transfer.formats.transcript import expecting
from sessions_app.transfer.staging import as_user

PREFIX = "/otlp/"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_SPANS = 2_000
"""Of model calls and tools, in one batch."""


def receive(principal: Principal, agent: Agent, content: bytes, media_type: str) -> HttpResponse:
    """Log the spans before answering. One that cannot be read is reported, and the rest go in."""
    if media_type not in (PROTOBUF, JSON):
        raise Invalid(f"The Content-Type must be {PROTOBUF} or {JSON}.")
    spans = decode_batch(parsed_body(content) if media_type == JSON else content)
    if sum(map(_is_logged, spans)) > MAX_SPANS:
        raise TooLarge(f"A batch may hold at most {MAX_SPANS:,} spans of models and tools.")
    problems = list(_log_all(principal, agent, spans))
    return _answer(problems, media_type)


def _is_logged(span: Span) -> bool:
    return conventions.kind_of(span) in ("chat", "tool")


def _log_all(principal: Principal, agent: Agent, spans: Sequence[Span]) -> Iterator[str]:
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in spans:
        traces[span.trace][span.id] = span
    named = {
        trace: (
            conventions.conversation_of(own.values()),
            as_user(conventions.user_of(own.values())),
        )
        for trace, own in traces.items()
    }
    for _, user in named.values():
        if agent.definition.memory:
            require_user(principal, agent, user)
    for span in sorted(filter(_is_logged, spans), key=lambda span: span.end):
        try:
            with expecting(0, f"The span {span.id}"), transaction.atomic():
                sub_agent = conventions.tool_above(span, traces[span.trace])
                _log(principal, agent, span, *named[span.trace], sub_agent)
        except Invalid as problem:
            yield str(problem)


def _log(
    principal: Principal, agent: Agent, span: Span, conversation: str, user: str, sub_agent: str
) -> None:
    is_chat = conventions.kind_of(span) == "chat"
    call = TracedCall.of(agent, span, conversation, user, sub_agent) if is_chat else None
    # A trace stays in the session of its first span, since a sub-agent may name another.
    mark = fingerprint(agent.name, "trace", span.trace)
    known = Waypoint.objects.filter(mark=mark).first()
    session = known.session if known else None
    if not (session or conversation) and call and call.request:
        session = find_conversation(call.hashes, call.request)
    session = session or _session_named(agent, conversation or span.trace, user)
    with locked(session):
        if not known:
            Waypoint.objects.create(
                session=session, request_seq=0, mark=mark, state=Waypoint.State.PASSED
            )
        if call:
            record_call(agent, session, call, principal.actor)
        else:
            record_tool_run(session, span, principal.actor)


def _session_named(agent: Agent, key: str, user: str) -> Session:
    is_plain = re.fullmatch("[0-9a-f-]{1,40}", key) and not user
    name = f"{agent.name}-trace-{key if is_plain else fingerprint(user, key)}"
    own = {"agent": agent.name, "user": user, "is_traced": True}
    session, _ = Session.objects.get_or_create(name=name, defaults=own)
    if not (session.is_traced and session.agent == agent.name):
        raise Conflict(f"The name {name} belongs to another session.", code="name_taken")
    return session


def _answer(problems: Sequence[str], media_type: str) -> HttpResponse:
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    answer = ExportTraceServiceResponse()
    if problems:
        answer.partial_success.rejected_spans = len(problems)
        answer.partial_success.error_message = problems[0].encode(errors="replace").decode()
    if media_type == JSON:
        return JsonResponse(MessageToDict(answer))
    return HttpResponse(answer.SerializeToString(), content_type=PROTOBUF)
