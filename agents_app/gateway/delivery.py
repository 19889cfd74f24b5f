"""Logs how what a client is sent differs from what the model wrote.

The client's later requests then get the model's own history back, which so only ever grows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from agents_app.gateway import holds
from agents_app.gateway.admit import Admitted
from agents_app.gateway.events import GatewayReply, MessageRef
from agents_app.gateway.matching import note_outcome
from agents_app.gateway.reply import reader_of
from agents_app.gateway.request import reply_hash
from agents_app.gateway.request_log import events_of
from agents_app.gateway.shapes import shape_of
from agents_app.models import HeldRequest
from sessions_app.llm.protocols.chat_completions.parse import payloads_of_reply
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.event import Draft, Event
from sessions_app.log.files import blobs
from sessions_app.log.payloads import AssistantMsg, ToolResult
from sessions_app.log.read import get_event, read_events
from sessions_app.values import JsonObject

MAX_DENIALS = 3
GAVE_UP = (
    f"I have stopped, because my last {MAX_DENIALS} attempts to use tools were all denied in "
    "Harness Console. The last: {reason}"
)


@dataclass(frozen=True)
class Sent:
    """What a streaming client has had of this response so far."""

    earlier_text: str | None = None
    reply_id: str | None = None


def unseen_exchange(call: Admitted, held: HeldRequest, reply: JsonObject) -> tuple[MessageRef, ...]:
    """Return a denied reply and its calls' refusals, as the messages that the model is sent."""
    _, calls = holds.reply_events(held)
    causes = [state.event.event_id for state in calls]
    where = {"event_type": ToolResult.event_type, "caused_by__in": causes}
    results = list(read_events(call.session, calls[-1].event.seq, None, **where))
    history = call.request.protocol.history
    texts = [event.payload["text"] for event in results]
    reader = reader_of(call.request.protocol, reply)
    for state, written in zip(calls, reader.calls, strict=True):
        if state.call.problem and written.is_known_kind:
            written.arguments = "{}"  # Providers refuse a history with arguments that are not JSON.
    message, *refusals = history.answered(history.message_of(reader.document()), texts)
    # A protocol has a message for each result, or one for them all.
    groups = [[event] for event in results] if len(refusals) == len(results) else [results]
    pairs = [(message, _events_of_reply(call, held)), *zip(refusals, groups, strict=True)]
    return tuple(_reference(each, events, unseen=True) for each, events in pairs)


def note_delivery(
    call: Admitted, held: HeldRequest, written: JsonObject, released: JsonObject, sent: Sent
) -> None:
    """Log what a model's reply has become on its way, if anything. Call it under the lock."""
    is_changed = released != written or sent.earlier_text is not None
    message = call.request.protocol.history.message_of(written)
    if is_changed or sent.reply_id not in (None, written.get("id")):
        ref = _reference(message, _events_of_reply(call, held), replaces=is_changed)
        _log(call, [], ref, released, sent, known_as=str(written.get("id") or ""))


def answer_without_the_model(
    call: Admitted, held: HeldRequest, unseen: Sequence[MessageRef], sent: Sent
) -> JsonObject:
    """End the turn with an operator's words or, after too many denials, with the reason."""
    session, protocol = call.session, call.request.protocol
    with locked(session):
        holds.end(held)
        if held.answer_seq:
            event = blobs.whole(get_event(session, held.answer_seq))
        else:
            reason = get_event(session, unseen[1].first).payload["text"].removeprefix("Not run. ")
            words = AssistantMsg(text=GAVE_UP.format(reason=reason))
            draft = Draft(words, cause=call.event, run_id=call.event.run_id)
            [event] = append(session, draft, actor=CONSOLE)
        reply_id = event.event_id.replace("-", "")
        reply = protocol.writer.document_of(
            event.payload["text"], call.connection.spec.model, reply_id
        )
        message = protocol.history.message_of(reply)
        _log(call, unseen, _reference(_without_ids(message), [event], replaces=True), reply, sent)
    return reply


def _without_ids(message: JsonObject) -> JsonObject:
    """Take out the ids that the gateway made up, which the provider would look for in vain."""
    items = [{k: v for k, v in item.items() if k != "id"} for item in message.get("items", ())]
    return message | {"items": items} if items else message


def _log(
    call: Admitted,
    unseen: Sequence[MessageRef],
    ref: MessageRef,
    released: JsonObject,
    sent: Sent,
    known_as: str = "",
) -> None:
    reader = reader_of(call.request.protocol, released)
    reader.text = (sent.earlier_text or "") + reader.text
    gist = reply_hash(payloads_of_reply(reader.reply("")))
    reply_id = sent.reply_id or str(released.get("id") or "")
    ids = call.request.protocol.history.ids_of(reply_id, call.request.parameters)
    messages = (*unseen, ref.model_copy(update={"gist": gist}))
    record = GatewayReply(messages=messages, known_as=known_as if ids else "")
    append(call.session, Draft(record, cause=call.event, run_id=call.event.run_id))
    note_outcome(call.attempt, call.trail, [gist], failed=False, ids=ids)


def _events_of_reply(call: Admitted, held: HeldRequest) -> list[Event]:
    inputs = get_event(call.session, held.call_seq or 0).payload["inputs"]
    return list(events_of(call.session, [MessageRef(**inputs["reply"])]).values())


def _reference(message: JsonObject, events: Sequence[Event], **flags: bool) -> MessageRef:
    shape = shape_of(message, events)
    return MessageRef(first=events[0].seq, last=events[-1].seq, shape=shape).model_copy(
        update=flags
    )
