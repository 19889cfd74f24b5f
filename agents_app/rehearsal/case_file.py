"""An agent's cases as one JSON file. Each holds its conversation, so any console can use it."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, Literal

from django.db import transaction
from pydantic import Field, ValidationError

from agents_app.models import Agent, Case
from agents_app.rehearsal.cases import MAX_CASES, Wording, change_case, save_case
from agents_app.rehearsal.originals import original_of
from agents_app.rehearsal.steps import Step, find_step
from sessions_app.context.derive import PLAIN
from sessions_app.errors import Invalid, Refusal, TooLarge, explain
from sessions_app.llm.protocols.chat_completions import parse
from sessions_app.llm.protocols.chat_completions.request import wire_messages
from sessions_app.log.append import append
from sessions_app.log.audit import audit_export
from sessions_app.log.event import Draft, new_id
from sessions_app.log.payloads import Instructions
from sessions_app.log.read import get_event, rows_of
from sessions_app.log.registry import Payload
from sessions_app.messages import Call, Message, Request, ToolSpec
from sessions_app.models import Session
from sessions_app.transfer.staging import as_user
from sessions_app.values import JsonObject, Value, storable

MAX_FILE_BYTES = 30_000_000


class Source(Value):
    """Where the step was taken. If the console still has that event, the case is of it."""

    session: str = Field(max_length=128)
    event_id: str = Field(max_length=200)
    user: str = ""
    """The end user, so that `forget` finds the copy too."""


class FiledCase(Value):
    id: str = Field(pattern=r"^[\w-]{1,36}$")
    name: str = ""
    expect: str = ""
    question: str = ""
    source: Source | None = None
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    messages: tuple[JsonObject, ...] = Field(min_length=1, max_length=10_000)
    """The request's history, in Chat Completions form."""
    recorded: tuple[JsonObject, ...] = Field(min_length=1, max_length=1_000)
    """The step's reply, and then the calls and results that a trial may be given."""


class CaseFile(Value):
    format: Literal["harness-cases-1"]
    cases: tuple[FiledCase, ...] = Field(max_length=MAX_CASES)


def export_cases(agent: Agent, *, actor: str) -> str:
    cases = agent.cases.select_related("session").order_by("key")
    file = CaseFile(format="harness-cases-1", cases=tuple(map(_filed, cases)))
    audit_export(actor, "export.cases", agent.name, cases=len(file.cases))
    return file.model_dump_json(indent=2, exclude_defaults=True) + "\n"


def read_case_file(file: BinaryIO) -> CaseFile:
    if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise TooLarge(f"A file of cases may hold at most {MAX_FILE_BYTES:,} bytes.")
    try:
        return CaseFile.model_validate(storable(json.loads(content)))
    except ValidationError as error:
        raise Invalid(f"This is not a file of cases. {explain(error.errors())}") from None
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The file is not JSON. {error}.") from None


def import_cases(agent: Agent, file: CaseFile, *, actor: str) -> dict[str, int]:
    """Add or reword the file's cases, all or none. Count those created, updated and unchanged."""
    counts = Counter(created=0, updated=0, unchanged=0)
    with transaction.atomic():
        for place, filed in enumerate(file.cases):
            try:
                counts[_import(agent, filed, actor)] += 1
            except Refusal as refusal:
                refusal.args = (f"cases[{place}]: {refusal}",)
                raise
    return dict(counts)


def _filed(case: Case) -> FiledCase:
    step = Step(case.session, get_event(case.session, case.seq))
    original = original_of(step)
    calls = [Call(f"recorded_{n}", c.name, c.arguments) for n, c in enumerate(step.calls)]
    recorded = [Message("assistant", step.text, calls=tuple(calls))]
    for n, each in enumerate(step.recorded):
        own = next(
            (c for c, made in zip(calls, step.calls, strict=True) if made == each.call), None
        )
        call = own or Call(f"later_{n}", each.call.name, each.call.arguments)
        recorded += [] if own else [Message("assistant", calls=(call,))]
        recorded.append(replace(original.result_from(each.result), call_id=call.id))
    if step.recorded:
        recorded.append(Message("assistant", "…"))  # A result counts only if the run went on.
    return FiledCase(
        id=case.key,
        name=case.name,
        expect=case.expect,
        question=case.question,
        source=Source(
            session=case.session.name, event_id=step.event.event_id, user=case.session.user
        ),
        system=original.request.system,
        tools=original.request.tools,
        messages=tuple(wire_messages(Request(PLAIN, "", original.request.messages))),
        recorded=tuple(wire_messages(Request(PLAIN, "", tuple(recorded)))),
    )


def _import(agent: Agent, filed: FiledCase, actor: str) -> str:
    wording = Wording(filed.name, filed.expect, filed.question)
    if case := agent.cases.filter(key=filed.id).first():
        return "updated" if change_case(case, wording, actor=actor) else "unchanged"
    step = _step_here(agent, filed.source) or _step_anew(agent, filed, actor)
    case = save_case(agent, step, wording, actor=actor, key=filed.id)
    return "created" if case.key == filed.id else "unchanged"


def _step_here(agent: Agent, source: Source | None) -> Step | None:
    if source is None or not (source.session + source.event_id).isprintable():
        return None
    for session in Session.objects.filter(agent=agent.name, name=source.session):
        for seq in rows_of(session).filter(event_id=source.event_id).values_list("seq", flat=True):
            return find_step(session, seq)
    return None


def _step_anew(agent: Agent, filed: FiledCase, actor: str) -> Step:
    """Log the conversation in a session of its own, as history, which fires nothing."""
    run_id, ids = new_id(), parse.CallIds()

    def payloads(messages: tuple[JsonObject, ...]) -> Iterator[Payload]:
        for message in messages:
            yield from ids.pair(parse.payloads_of(message))

    history = [Instructions(text=filed.system, tools=filed.tools), *payloads(filed.messages)]
    session = Session.objects.create(
        name=f"case-{run_id[-12:]}",
        title="An imported case",
        agent=agent.name,
        user=as_user(filed.source and filed.source.user),
        is_history=True,
    )
    drafts = (Draft(each, run_id=run_id) for each in (*history, *payloads(filed.recorded)))
    append(session, *drafts, actor=actor, origin="imported")
    return find_step(session, len(history) + 1)
