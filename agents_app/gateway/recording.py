"""Logs how a forwarded call ended: its reply, its usage and its cost, in one transaction."""

from agents_app.gateway.admit import Admitted
from agents_app.gateway.events import GatewayRequest, MessageRef
from agents_app.gateway.history import replies_to
from agents_app.gateway.matching import note_outcome
from agents_app.gateway.reply import UpstreamReply
from agents_app.gateway.request import reply_hash
from agents_app.gateway.request_log import REBUILDER, VERSION, forwarded_request
from agents_app.oversight.budgets import DailyBudget
from sessions_app.context.model_calls import digest_of
from sessions_app.llm.cost import cost_of
from sessions_app.llm.errors import AccessRefused
from sessions_app.llm.protocols.chat_completions.parse import payloads_of_reply
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft
from sessions_app.log.payloads import AssistantMsg, ModelCall
from sessions_app.log.registry import Payload
from sessions_app.log.token_count import estimate
from sessions_app.messages import Reply, Usage
from sessions_app.values import JsonObject, well_formed
from sessions_app.warnings import warn


def record_answer(call: Admitted, answer: UpstreamReply, latency_ms: int) -> None:
    """Only the first choice is logged. Another is logged when a client sends it back."""
    session, spec, failed = call.session, call.connection.spec, answer.error is not None
    replies = [choice.reply(spec.model) for choice in answer.choices.values()]
    choices = [_payloads(reply, failed=failed) for reply in replies]
    gists = [reply_hash(payloads) for payloads in choices if payloads]
    reply, payloads = replies[0], choices[0]
    usage = reply.usage or (_usage_until_cut(call, reply) if failed and answer.streamed else None)
    facts: JsonObject = {
        "purpose": "step",
        "model": spec.model,
        "built_at": call.built_at,
        "projection": VERSION,
        "digest": digest_of(forwarded_request(session, call.event.seq)),
        "estimate": call.estimate,
        "step": call.event.as_a(GatewayRequest).step,
        "usage": usage,
        "cost": cost_of(spec, usage, reply.cost),
        "latency_ms": latency_ms,
        "finish": "" if failed else reply.finish,
        "error": well_formed(str(answer.error or "")),
    }

    with locked(session):
        inputs: JsonObject = {"rebuilder": REBUILDER, "request": call.event.seq}
        if payloads and gists[0] in {held.gist for held in replies_to(session, call.event)}:
            payloads = []  # A retry was given the same reply.
        if payloads:
            first = session.last_seq + 2  # They follow the record of the call.
            held = MessageRef(first=first, last=first + len(payloads) - 1, gist=gists[0])
            inputs["reply"] = held.model_dump(exclude_defaults=True)
        record = ModelCall(**facts, inputs=inputs)
        run_id = call.event.run_id
        head = Draft(record, cause=call.event, run_id=run_id)
        drafts = (Draft(payload, cause=head, run_id=run_id) for payload in payloads)
        append(session, head, *drafts, actor=call.agent.actor)
        note_outcome(call.attempt, call.trail, gists, failed=failed)
        DailyBudget(call.agent, session).charge(record)
        if isinstance(answer.error, AccessRefused):
            warn(session, "model-access", record.error, run_id=run_id)


def _payloads(reply: Reply, *, failed: bool) -> list[Payload]:
    """Of a reply that broke off, only the words are kept, since the user may have read those."""
    if failed:
        return [AssistantMsg(text=reply.text, thinking=reply.thinking)] if reply.text else []
    return payloads_of_reply(reply)


def _usage_until_cut(call: Admitted, reply: Reply) -> Usage:
    """A provider bills a stream that was cut, but never gets to report it."""
    written = [reply.text, *(piece.text for piece in reply.thinking)]
    written += [proposed.raw_arguments for proposed in reply.calls]
    return Usage(input=call.estimate, output=estimate("\n".join(written)))
