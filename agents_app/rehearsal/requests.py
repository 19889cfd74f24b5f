"""Puts a variant's instructions, tools and orders into a past request.

Past requests are rebuilt with this code, so a change to its output needs a new version.
"""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile

from agents_app.gateway.render import with_notes
from agents_app.gateway.request import SYSTEM_ROLES
from agents_app.rehearsal.events import RehearsedReply, Variant
from agents_app.rehearsal.hosted_tools import without_hosted_tools
from agents_app.rehearsal.originals import Forwarded, Original, forwarded_of, original_of
from agents_app.rehearsal.steps import Step
from agents_app.rehearsal.trials import trial_behind
from agents_app.runs.instructions import profile_for
from sessions_app.context.rebuild import rebuilder
from sessions_app.llm.client import request_body
from sessions_app.log.append import CONSOLE
from sessions_app.log.event import Draft
from sessions_app.log.packing import pack
from sessions_app.log.payloads import Feedback, ModelCall
from sessions_app.log.read import get_event
from sessions_app.messages import Call, Message, ModelProfile, Request
from sessions_app.models import Session
from sessions_app.values import JsonObject, dumps

PURPOSE = "rehearsal"
VERSION = 1
_SIGNED_KINDS = ("thinking", "redacted_thinking", "reasoning")


def body_for(
    step: Step, variant: Variant, profile: ModelProfile, replies: Sequence[RehearsedReply]
) -> JsonObject:
    """Build a trial's next request. `replies` are those that the trial has had so far."""
    forwarded = forwarded_of(step) if variant.tools is None else None
    if forwarded and forwarded.protocol.name == profile.protocol:
        turns = _turns(step, original_of(step), replies) if replies else []
        body = _clients_body(forwarded, step, variant, profile, turns)
    else:
        original = original_of(step)
        request = _varied(original.request, step, variant, profile)
        turns = _turns(step, original, replies)
        body = request_body(replace(request, messages=(*request.messages, *turns)))
    return without_hosted_tools(body)


@rebuilder(PURPOSE, VERSION)
def _rebuild(session: Session, call: ModelCall) -> JsonObject:
    trial = trial_behind(session, call)
    assert call.profile is not None
    return body_for(trial.step, trial.variant, call.profile, trial.replies)


def _varied(original: Request, step: Step, variant: Variant, profile: ModelProfile) -> Request:
    tools = original.tools
    if variant.tools is not None:
        served = (t for t in tools if any(fnmatchcase(t.name, p) for p in variant.mcp_tools))
        tools = (*variant.tools, *served)
    system = original.system if variant.system is None else variant.system
    said = dumps([message.text for message in original.messages])
    orders = (Message("user", order.note()) for order in _new_orders(step, variant, said))
    request = Request(profile_for(profile, tools), system, (*orders, *original.messages), tools)
    if request == original:
        return request
    # Signed reasoning is valid only after the very request that led to it.
    return replace(request, messages=tuple(map(_unsealed, request.messages)))


def _unsealed(message: Message) -> Message:
    thinking = tuple(piece.model_copy(update={"sealed": None}) for piece in message.thinking)
    return replace(message, thinking=thinking)


def _new_orders(step: Step, variant: Variant, request_json: str) -> list[Feedback]:
    """Return the standing orders for the step's session that its request does not hold."""
    texts = (order.text for order in variant.orders if order.session in (None, step.session.pk))
    orders = (Feedback(text=text, order_id=PURPOSE) for text in texts)
    return [order for order in orders if dumps(order.note())[1:-1] not in request_json]


def _turns(step: Step, original: Original, replies: Sequence[RehearsedReply]) -> list[Message]:
    """Return each reply so far, followed by the results that the original run got for its calls."""
    messages = []
    for reply in replies:
        seqs = [call.result_seq or 0 for call in reply.calls]
        calls = tuple(Call(f"recorded_{c.result_seq}", c.tool, c.args) for c in reply.calls)
        messages.append(
            Message("assistant", reply.text, (), calls, reply.thinking, layout=reply.layout)
        )
        for call, seq in zip(calls, seqs, strict=True):
            result = original.result_from(get_event(step.session, seq))
            messages.append(replace(result, call_id=call.id))
    return messages


def _clients_body(
    forwarded: Forwarded, step: Step, variant: Variant, profile: ModelProfile, turns: list[Message]
) -> JsonObject:
    """Change a client's request in its own protocol, so that all its other parameters stay."""
    protocol, body = forwarded.protocol, forwarded.body
    orders = _new_orders(step, variant, dumps(body))
    is_changed = variant.system is not None or orders or body.get("model") != profile.model
    if not (is_changed or turns):
        return body

    # The protocol words the new parts, around a user's message that only makes them legal.
    parts = Request(profile, variant.system or ".", (Message("user", "."), *turns))
    (prompt, _, *later), _ = protocol.history.split(protocol.body(parts))
    messages, parameters = protocol.history.split(body)
    if is_changed:
        messages = [_without_reasoning(message) for message in messages]
    opening = list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, messages))
    history = messages[len(opening) :]
    if variant.system is not None:
        opening[:1] = [prompt]
    notes = [pack(Draft(order), CONSOLE) for order in orders]
    pieces = [*opening, *notes, *history, *later]
    messages = with_notes(pieces, alternating=profile.strict_alternation)
    return protocol.history.join(messages, parameters | {"model": profile.model})


def _without_reasoning(message: JsonObject) -> JsonObject:
    """Drop signed reasoning, and the ids that a provider accepts only together with it."""
    if message["role"] != "assistant":
        return message
    kept = {key: value for key, value in message.items() if key != "reasoning_details"}
    for key in ("content", "items"):
        if isinstance(parts := kept.get(key), list):
            kept[key] = [part for part in parts if part.get("type") not in _SIGNED_KINDS]
    if "items" in kept:
        kept["items"] = [{k: v for k, v in item.items() if k != "id"} for item in kept["items"]]
    return kept
