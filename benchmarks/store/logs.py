"""Writes the two kinds of log that are measured: a plain conversation, and an agent's runs."""

from collections.abc import Iterable, Iterator
from itertools import islice

from agents_app.events import ToolStarted
from benchmarks.store.talk import Said, Talk
from sessions_app.context import projection
from sessions_app.context.checkpoints import record_checkpoint
from sessions_app.context.derive import derive_context, request_for
from sessions_app.context.model_calls import digest_of
from sessions_app.context.window import latest_checkpoint
from sessions_app.llm.client import request_body
from sessions_app.log.append import append
from sessions_app.log.event import Draft, new_id
from sessions_app.log.payloads import (
    AssistantMsg,
    Instructions,
    ModelCall,
    Observation,
    RunEnded,
    Summary,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.registry import Payload
from sessions_app.messages import ModelProfile, ToolSpec, Usage
from sessions_app.models import Session

BATCH = 1000
FULL_CONTEXT = 25_000
EVENTS_IN_A_RUN = 9

_ONE_HOST = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


def payload_of(said: Said) -> Payload:
    return UserMsg(text=said.text) if said.role == "user" else AssistantMsg(text=said.text)


def converse(session: Session, messages: Iterable[Said]) -> None:
    payloads = map(payload_of, messages)
    while batch := list(islice(payloads, BATCH)):
        append(session, *batch)


def summarise(session: Session, talk: Talk) -> None:
    latest = latest_checkpoint(session, session.last_seq)
    text = "\n".join(talk.answer() for _ in range(5))
    record_checkpoint(session, Summary(text=text, method="model", previous=latest and latest.seq))


def brief(session: Session, talk: Talk) -> None:
    tools = tuple(
        ToolSpec(name=f"{verb}_instance", description=talk.question(), parameters=_ONE_HOST)
        for verb in ("describe", "start", "stop", "drain", "resize")
    )
    model = ModelProfile(name="main", protocol="openai", model="any")
    text = "\n".join(talk.answer() for _ in range(4))
    append(session, Instructions(text=text, tools=tools, model=model))


def add_run(session: Session, talk: Talk) -> int:
    """A run whose model calls record their true requests. Returns the last request's tokens."""
    run_id, tokens = new_id(), 0
    for payload in _run(talk):
        if payload is None:
            context = derive_context(session)
            tokens, digest = context.estimate, digest_of(request_body(request_for(context)))
            payload = _model_call(context.at, tokens, digest)
        append(session, Draft(payload, run_id=run_id))
    return tokens


def add_past_runs(session: Session, talk: Talk, runs: int) -> None:
    """Quickly, as bulk that is never replayed: these model calls record no true request."""
    drafts: list[Draft] = []
    for _ in range(runs):
        run_id = new_id()
        for payload in _run(talk):
            call = _model_call(session.last_seq + len(drafts), FULL_CONTEXT // 2, "0" * 64)
            drafts.append(Draft(payload or call, run_id=run_id))
    append(session, *drafts)


def _run(talk: Talk) -> Iterator[Payload | None]:
    """Yield a run's payloads, with None for each model call."""
    call_id, tool, arguments = f"call_{new_id()[-12:]}", "describe_instance", {"id": talk.host()}
    yield Observation(text=talk.status(), source="get_status")
    yield None
    yield AssistantMsg(text=talk.answer())
    yield ToolCall(call_id=call_id, name=tool, arguments=arguments)
    yield ToolStarted(call_id=call_id, tool=tool, effect="read", arguments=arguments)
    yield ToolResult(call_id=call_id, text=talk.status(), latency_ms=40)
    yield None
    yield AssistantMsg(text=talk.answer())
    yield RunEnded(status="done", trigger="schedule")


def _model_call(built_at: int, tokens: int, digest: str) -> ModelCall:
    return ModelCall(
        purpose="step",
        model="any",
        built_at=built_at,
        projection=projection.VERSION,
        digest=digest,
        estimate=tokens,
        usage=Usage(input=tokens, output=120),
        latency_ms=1000,
        finish="stop",
    )
