"""Logs how a forwarded call ended: its reply, its usage and its cost, in one transaction."""

from agents_app.gateway.admit import Admitted
from agents_app.gateway.delivery import Sent
from agents_app.gateway.events import GatewayRequest, MessageRef
from agents_app.gateway.holds import new_hold
from agents_app.gateway.judging import Outcome, judge_reply
from agents_app.gateway.lines import replies_to
from agents_app.gateway.matching import note_outcome
from agents_app.gateway.reply import UpstreamReply
from agents_app.gateway.request import reply_hash
from agents_app.gateway.request_cache import digest_of_request
from agents_app.gateway.request_log import REBUILDER, VERSION
from agents_app.oversight.budgets import DailyBudget
from agents_app.oversight.gate import evaluate_ahead
from sessions_app.llm.cost import cost_of
from sessions_app.llm.errors import AccessRefused
from sessions_app.llm.protocols.chat_completions.parse import payloads_of_reply
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft
from sessions_app.log.packing import pack
from sessions_app.log.payloads import AssistantMsg, ModelCall, ToolCall
from sessions_app.log.registry import Payload
from sessions_app.log.token_count import estimate
from sessions_app.messages import Reply, Usage
from sessions_app.values import JsonObject, well_formed
from sessions_app.warnings import warn


def record_answer(
    call: Admitted, answer: UpstreamReply, latency_ms: int, sent: Sent | None = None
) -> Outcome | None:
    """Log the call and its first choice. Another choice is logged when a client sends it back.

    With `sent`, the reply has been held back, and is judged in the same transaction.
    """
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
        "digest": digest_of_request(session, call.event.seq),
        "estimate": call.estimate,
        "step": call.event.as_a(GatewayRequest).step,
        "usage": usage,
        "cost": cost_of(spec, usage, reply.cost),
        "latency_ms": latency_ms,
        "finish": "" if failed else reply.finish,
        "error": well_formed(str(answer.error or "")),
    }

    for proposed in payloads if sent else ():
        if isinstance(proposed, ToolCall):
            unlogged = pack(
                Draft(ToolCall(call_id="", name=proposed.name), run_id=call.event.run_id), ""
            )
            evaluate_ahead(call.agent, session, unlogged, proposed.arguments)
    with locked(session):
        inputs: JsonObject = {"rebuilder": REBUILDER, "request": call.event.seq}
        is_judged = sent is not None and not failed
        if (
            payloads
            and not is_judged
            and gists[0] in {ref.gist for ref in replies_to(session, call.event)}
        ):
            payloads = []  # A retry was given the same reply.
        if payloads:
            first = session.last_seq + 2  # They follow the record of the call.
            ref = MessageRef(first=first, last=first + len(payloads) - 1, gist=gists[0])
            inputs["reply"] = ref.model_dump(exclude_defaults=True)
        record = ModelCall(**facts, inputs=inputs)
        run_id = call.event.run_id
        head = Draft(record, cause=call.event, run_id=run_id)
        drafts = (Draft(payload, cause=head, run_id=run_id) for payload in payloads)
        logged, *_ = append(session, head, *drafts, actor=call.agent.actor)
        document = {} if failed else answer.first.document()
        history, parameters = call.request.protocol.history, call.request.parameters
        ids = [] if failed else history.ids_of(str(document.get("id") or ""), parameters)
        note_outcome(call.attempt, call.trail, gists, failed=failed, ids=ids)
        DailyBudget(call.agent, session).charge(record)
        if isinstance(answer.error, AccessRefused) and not (
            call.route and call.route.is_clients_key
        ):
            warn(session, "model-access", record.error, run_id=run_id)
        if sent is None or failed:
            return None
        held = new_hold(session, call.trail.marks[-1], call.event)
        held.call_seq = logged.seq
        return judge_reply(call, held, document, sent)


def _payloads(reply: Reply, *, failed: bool) -> list[Payload]:
    """Return what to log. Of a broken reply that is its words, which the user may have read."""
    if failed:
        return [AssistantMsg(text=reply.text, thinking=reply.thinking)] if reply.text else []
    return payloads_of_reply(reply)


def _usage_until_cut(call: Admitted, reply: Reply) -> Usage:
    """A provider bills a stream that was cut, but never gets to report it."""
    written = [reply.text, *(piece.text for piece in reply.thinking)]
    written += [proposed.raw_arguments for proposed in reply.calls]
    return Usage(input=call.estimate, output=estimate("\n".join(written)))
