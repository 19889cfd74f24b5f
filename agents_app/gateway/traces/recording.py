"""Logs one span of a model call, or of a tool. Call these under the session's lock."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

from agents_app.gateway.events import GatewayRequest, MessageRef
from agents_app.gateway.headers import Caller
from agents_app.gateway.history import HistoryWriter
from agents_app.gateway.lines import BaseRequest, place_request
from agents_app.gateway.matching import HistoryHashes, is_news, note_outcome, note_request
from agents_app.gateway.request import ClientRequest, fingerprint, read_request, reply_hash
from agents_app.gateway.request_cache import digest_of_request
from agents_app.gateway.request_log import REBUILDER, VERSION
from agents_app.models import Agent
from agents_app.oversight.budgets import DailyBudget
from sessions_app.actions.sessions import as_title
from sessions_app.llm.connections import read_spec
from sessions_app.llm.cost import cost_of
from sessions_app.llm.protocols.chat_completions import parse
from sessions_app.log.append import append
from sessions_app.log.event import Draft, Event
from sessions_app.log.payloads import (
    AssistantMsg,
    Instructions,
    ModelCall,
    Notice,
    Observation,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.read import events_by_id, read_backwards
from sessions_app.log.registry import Payload
from sessions_app.models import Session
from sessions_app.transfer.formats.otlp import conventions
from sessions_app.transfer.formats.otlp.spans import Span
from sessions_app.values import JsonObject, well_formed

RECENT = 200
"""The calls and results among which a tool's span, or a result, looks for its match."""


@dataclass(frozen=True)
class TracedCall:
    agent: Agent
    span: Span
    record: ModelCall
    request: ClientRequest | None
    """As if a client had sent it in Chat Completions. None if the span holds no messages."""
    reply: list[Payload]

    @classmethod
    def of(cls, agent: Agent, span: Span, conversation: str, user: str, sub_agent: str) -> Self:
        chat = conventions.read_chat(span, Counter())
        body: JsonObject = {"model": chat.call.model, "messages": list(map(_wired, chat.messages))}
        body |= {"user": user} if user else {}
        if chat.tools:
            body["tools"] = [{"type": "function", "function": t.model_dump()} for t in chat.tools]
        content, request = json.dumps(body).encode(), None
        if chat.messages:
            caller = Caller(sub_agent=sub_agent)
            request = read_request(
                content, session_name=conversation, is_retry=False, caller=caller
            )
        reply = parse.payloads_of(_wired(chat.reply)) if chat.reply else []
        return cls(agent, span, _priced(agent, chat.call), request, reply)

    @cached_property
    def hashes(self) -> HistoryHashes:
        """They match no request of the gateway's, in case a client both passes it and is traced."""
        assert self.request
        return HistoryHashes.of(f"{self.agent.name} traces", self.request)


def record_call(agent: Agent, session: Session, call: TracedCall, actor: str) -> None:
    if events_by_id(session, [_id_of(call.span)]):
        return
    if call.request is None:
        if not call.reply and is_news(session, "no content"):
            append(session, Notice(text=conventions.NO_CONTENT, kind="content-capture"))
        _log_answer(agent, session, call, {}, call.reply)
    elif call.reply and not is_news(session, _mark_after_reply(call)):
        # It is late: a later span's history has brought its messages.
        _log_answer(agent, session, call, {}, [])
    else:
        _log_exchange(agent, session, call, call.request, actor)
    DailyBudget(agent, session).charge(call.record)


def record_tool_run(session: Session, span: Span, actor: str) -> None:
    """Log the result, unless a history has. One that no known call asked for is an observation."""
    run, recent = conventions.read_tool_run(span), _recent_calls_and_results(session)
    calls = [e for e in recent if e.event_type == "TOOL_CALL" and (e.occurred_at or 0) <= span.end]
    # Models reuse ids, so only the latest reply that could have made the call is looked at.
    named = [event for event in calls if event.as_a(ToolCall).name == run.call.name]
    of_one_reply = [event for event in named if event.caused_by == named[0].caused_by]
    own = [event.as_a(ToolCall) for event in of_one_reply]
    place = conventions.call_answered(run, own, loosely=len(own) == 1)
    draft = Draft(run.result, _id_of(span), correlation_id=span.trace, occurred_at=span.end or None)
    if not run.has_result or (named and place is None):
        return
    if place is None:
        seen = run.result
        draft.body = Observation(text=seen.text, source=run.call.name, is_error=seen.is_error)
    elif _result_of(cause := of_one_reply[place], recent):
        return
    else:
        draft.body = run.result.model_copy(update={"call_id": own[place].call_id})
        draft.cause, draft.run_id = cause, cause.run_id
    append(session, draft, actor=actor)


def _log_exchange(
    agent: Agent, session: Session, call: TracedCall, request: ClientRequest, actor: str
) -> None:
    base, hashes = place_request(session, request, call.hashes), call.hashes
    writer = HistoryWriter(session, request, base, actor)
    writer.occurred_at = call.span.start or None
    writer.logged_already = _results_logged(session, request, base)
    event, _ = writer.write(request.parameters, alternating=False)
    for place in set(hashes.replies) - base.repeats.keys():
        is_news(session, hashes.marks[place])

    gists = [reply_hash(call.reply)] if call.reply else []
    inputs: JsonObject = {"rebuilder": REBUILDER, "request": event.seq}
    if call.reply:
        first = session.last_seq + 2  # They follow the record of the call.
        reference = MessageRef(first=first, last=first + len(call.reply) - 1, gist=gists[0])
        inputs["reply"] = reference.model_dump(exclude_defaults=True)
    facts = {
        "projection": VERSION,
        "digest": digest_of_request(session, event.seq),
        "estimate": request.estimate_tokens(),
        "step": event.as_a(GatewayRequest).step,
        "inputs": inputs,
    }
    _log_answer(agent, session, call, facts, call.reply, event)
    note_outcome(note_request(session, hashes, event.seq), hashes, gists, failed=False)
    if not (session.title or base.aside):
        said = (each.payloads[0].content() for each in request.messages if each.role == "user")
        Session.objects.filter(pk=session.pk).update(title=as_title(well_formed(next(said, ""))))


def _log_answer(
    agent: Agent,
    session: Session,
    call: TracedCall,
    facts: JsonObject,
    reply: list[Payload],
    request: Event | None = None,
) -> None:
    span, record = call.span, call.record.model_copy(update=facts | {"built_at": session.last_seq})
    run_id, time = request.run_id if request else span.trace, span.end or None
    head = Draft(record, _id_of(span), request, span.trace, run_id=run_id, occurred_at=time)
    said = (Draft(each, cause=head, run_id=run_id, occurred_at=time) for each in reply)
    append(session, head, *said, actor=agent.actor)


def _mark_after_reply(call: TracedCall) -> str:
    """Return the mark that a later history has at this call's reply."""
    return fingerprint(call.hashes.marks[-1], reply_hash(call.reply))


def _results_logged(
    session: Session, request: ClientRequest, base: BaseRequest
) -> dict[int, MessageRef]:
    """Find the results that are new to the history, but that their own spans have brought."""
    recent, found = _recent_calls_and_results(session), {}
    asked = base.messages[-1].seqs if base.messages else range(0)
    calls = {e.payload["call_id"]: e for e in recent if e.seq in asked and not e.redacted}
    for place in range(max(base.repeats, default=-1) + 1, len(request.messages)):
        said = request.messages[place].payloads[0]
        if not isinstance(said, ToolResult):
            break
        if said.call_id in calls and (result := _result_of(calls[said.call_id], recent)):
            found[place] = MessageRef(first=result.seq, last=result.seq)
    return found


def _recent_calls_and_results(session: Session) -> list[Event]:
    types = ("TOOL_CALL", "TOOL_RESULT")
    events = read_backwards(session, session.last_seq, event_type__in=types, archived=False)
    return list(islice(events, RECENT))


def _result_of(call: Event, recent: list[Event]) -> Event | None:
    later = (e for e in reversed(recent) if e.seq > call.seq and e.event_type == "TOOL_RESULT")
    return next((e for e in later if e.payload["call_id"] == call.payload["call_id"]), None)


def _id_of(span: Span) -> str:
    return f"span-{span.trace}-{span.id}"


def _priced(agent: Agent, record: ModelCall) -> ModelCall:
    """Give it the prices of the agent's model of the same name, unless it has a cost."""
    specs = map(read_spec, agent.definition.models)
    spec = next((each for each in specs if each.model == record.model), None)
    if spec is None or record.cost is not None:
        return record
    return record.model_copy(update={"cost": cost_of(spec, record.usage)})


def _wired(message: list[Payload]) -> JsonObject:
    match message[0]:
        case Instructions(text=text):
            return {"role": "system", "content": text}
        case ToolResult(call_id=call_id, text=text):
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        case UserMsg(text=text, images=images):
            urls = (f"data:{image.media_type};base64,{image.data}" for image in images)
            parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            content = [{"type": "text", "text": text}, *parts] if parts else text
            return {"role": "user", "content": content}
    said = next((each for each in message if isinstance(each, AssistantMsg)), AssistantMsg(text=""))
    calls = [
        {"id": each.call_id, "type": "function"}
        | {"function": {"name": each.name, "arguments": json.dumps(each.arguments)}}
        for each in message
        if isinstance(each, ToolCall)
    ]
    reasoning = "\n\n".join(piece.text for piece in said.thinking)
    more = {"tool_calls": calls, "reasoning_content": reasoning}
    return {"role": "assistant", "content": said.text} | {k: v for k, v in more.items() if v}
