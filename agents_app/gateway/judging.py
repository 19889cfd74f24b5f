"""Decides what becomes of a reply that the gateway holds: it is sent, waits, or goes back.

A reply's calls go together. All of this is read from the log and the hold's row, so any process
can do it, any number of times.
"""

import json
from dataclasses import dataclass

from agents_app.events import ToolStarted
from agents_app.gateway import holds
from agents_app.gateway.admit import Admitted, authorise_again
from agents_app.gateway.delivery import Sent, note_delivery, unseen_exchange
from agents_app.gateway.events import MessageRef
from agents_app.gateway.reply import reader_of
from agents_app.models import Agent, HeldRequest
from agents_app.oversight.gate import denial_of, gate, refusal_of, start_of
from agents_app.oversight.inbox import request_approval
from agents_app.oversight.rules import Judgement
from agents_app.runs.progress import CallState
from sessions_app.db.prepared import current
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.llm.reader import UNKNOWN_KIND, ReplyReader
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft
from sessions_app.log.payloads import ToolResult
from sessions_app.models import Session
from sessions_app.values import JsonObject

NO_RULE_CAN_JUDGE = "The console does not know this kind of call, so no rule can judge it."
NOT_ALONE = "Another call of this reply was denied, so none was. Make it again if need be."
EDIT_DOES_NOT_FIT = "Your operator edited a call of this reply in a way that its tool cannot take."


@dataclass(frozen=True)
class Wait:
    held: HeldRequest


@dataclass(frozen=True)
class Send:
    reply: JsonObject


@dataclass(frozen=True)
class GoOn:
    """The hold is over with nothing of the model's to send: it was a pause, or a denial."""

    held: HeldRequest
    unseen: tuple[MessageRef, ...] = ()


Outcome = Wait | Send | GoOn


def review(call: Admitted, sent: Sent) -> Outcome:
    """Look again at a request that waits."""
    assert call.held is not None
    with locked(call.session):
        _, agent = authorise_again(call)
        held = holds.current(call.held)
        if held.call_seq is None:
            waits = held.answer_seq is None and _is_paused(agent, call.session)
            return Wait(held) if waits else GoOn(held)
        return judge_reply(call, held, holds.reply_of(held), sent)


def judge_reply(call: Admitted, held: HeldRequest, reply: JsonObject, sent: Sent) -> Outcome:
    """Pass each call of the reply through the gate. Call this under the session's lock."""
    agent, session, protocol = current(Agent, call.agent.pk), call.session, call.request.protocol
    reader = reader_of(protocol, reply)
    said, calls = holds.reply_events(held)
    if calls and reader.finish == "refusal":
        holds.refuse_calls(agent, session, calls, [refusal_of(c, c.call.problem) for c in calls])
        reader.calls = []
        released = protocol.writer.without_echoes(reader.document())
        note_delivery(call, held, reply, released, sent)
        return Send(released)
    for state, proposed in zip(calls, reader.reply("").calls, strict=True):
        state.unmasked = proposed.arguments

    def kept() -> HeldRequest:
        return held if held.pk else holds.keep(agent, held, reply)

    pairs = list(zip(calls, _judgements(agent, session, calls, reader), strict=True))
    edited = _with_edits(protocol, reply, calls)
    if any(refusals := [_refusal(agent, *pair) for pair in pairs]) or edited is None:
        others = NOT_ALONE if any(refusals) else EDIT_DOES_NOT_FIT
        results = [r or refusal_of(c, others) for c, r in zip(calls, refusals, strict=True)]
        holds.refuse_calls(agent, session, calls, results)
        if held.answer_seq is None and _is_paused(agent, session):
            return Wait(kept())
        return GoOn(kept(), unseen_exchange(call, held, reply))

    asking = [(state, judgement) for state, judgement in pairs if judgement.then == "ask"]
    for state, judgement in asking:
        if not state.awaits_a_person:
            request_approval(agent, session, state, judgement, said)
    if asking or (calls and _is_paused(agent, session)):
        return Wait(kept())

    _release(agent, held, pairs)
    note_delivery(call, held, reply, edited, sent)
    return Send(edited)


def _with_edits(protocol: Protocol, reply: JsonObject, calls: list[CallState]) -> JsonObject | None:
    """Return the reply with the approvers' edits, or None if a client would not read them so."""
    if not any(state.is_edited for state in calls):
        return reply
    reader = reader_of(protocol, reply)
    for state, written in zip(calls, reader.calls, strict=True):
        if state.is_edited:
            written.arguments = json.dumps(state.arguments, ensure_ascii=False)
    edited = protocol.writer.without_echoes(reader.document())
    read = [(each.name, each.arguments) for each in reader_of(protocol, edited).reply("").calls]
    return edited if read == [(state.name, state.arguments) for state in calls] else None


def _release(agent: Agent, held: HeldRequest, pairs: list[tuple[CallState, Judgement]]) -> None:
    """Log the calls as started, which is what limits count, and use up their approvals."""
    starts = [
        Draft(start_of(state, judgement, "write"), cause=state.event, run_id=state.event.run_id)
        for state, judgement in pairs
        if agent.definition.rules
    ]
    if starts:
        append(held.session, *starts, actor=agent.actor)
    if any(state.requests for state, _ in pairs):
        held.is_delivered = True  # Kept until its results come, in case the request comes again.
        holds.keep(agent, held)
    else:
        holds.end(held)


def _judgements(
    agent: Agent, session: Session, calls: list[CallState], reader: ReplyReader
) -> list[Judgement]:
    judgements: list[Judgement] = []
    earlier: list[ToolStarted] = []
    for state, written in zip(calls, reader.calls, strict=True):
        is_unknown = agent.definition.rules and not written.is_known_kind
        must_ask = NO_RULE_CAN_JUDGE if is_unknown else ""
        judgement = gate(agent, session, state, must_ask=must_ask, beside=earlier)
        if state.awaits_a_person and judgement.then == "allow":
            judgement = Judgement("ask")  # A card that is up waits, whatever the rules say now.
        judgements.append(judgement)
        earlier.append(start_of(state, judgement, "write"))
    return judgements


def _refusal(agent: Agent, state: CallState, judgement: Judgement) -> ToolResult | None:
    """Return the result of a call that must not be sent."""
    if state.result or state.denial:
        return state.result or refusal_of(state, state.denial)
    # A client may repair what cannot be read here, and then run something that was never judged.
    if state.call.problem not in ("", UNKNOWN_KIND) and agent.definition.rules:
        return refusal_of(state, state.call.problem)
    return denial_of(state, judgement) if judgement.then == "deny" else None


def _is_paused(agent: Agent, session: Session) -> bool:
    return agent.pauses(session) or current(Session, session.pk).paused
