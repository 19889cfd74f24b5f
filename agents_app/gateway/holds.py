"""Keeps requests that wait for a person. A hold belongs to the log, and not to a connection.

A client that sends the same history again joins it. Call all of these under the session's lock.
"""

import json
from collections.abc import Iterable
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agents_app.events import ApprovalDecided, ApprovalRequested
from agents_app.models import Agent, Approval, HeldRequest, Waypoint
from agents_app.oversight.gate import refusal_of
from agents_app.oversight.inbox import record_decision, request_approval
from agents_app.oversight.rules import Judgement
from agents_app.runs.progress import CallState
from agents_app.runs.queue import find_agent
from sessions_app.db.prepared import prepared
from sessions_app.errors import Conflict, Unavailable
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.audit import audit
from sessions_app.log.event import Draft, Event
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult
from sessions_app.log.read import events_of_runs, get_event
from sessions_app.masking import vault
from sessions_app.models import Job, Session
from sessions_app.values import JsonObject, checked_message
from sessions_app.work import jobs
from sessions_app.work.leases import leased, next_expiry

KEPT_FOR = timedelta(hours=1)
"""How long a hold outlasts its approval's deadline with no client, in case one comes back."""
MAY_HAVE_RUN = (
    "This call was approved and sent before, so it may have run. The client has sent the same "
    "request again, without its result."
)


class Superseded(Unavailable):
    code = "hold_ended"

    def __init__(self) -> None:
        super().__init__("This request was sent again, or its hold has ended. Send it again.")


def holds_in(session: Session) -> list[HeldRequest]:
    found = _holds_in(session.pk)
    for held in found:
        held.session = session
    return found


@prepared
def _holds_in(session_id: int) -> QuerySet[HeldRequest]:
    return HeldRequest.objects.filter(session_id=session_id).order_by("-pk")


def new_hold(session: Session, mark: str, request: Event) -> HeldRequest:
    """Return an unsaved hold. Most replies are let through, and never need a row."""
    line = request.payload.get("line", "")
    return HeldRequest(session=session, mark=mark, line=line, request_seq=request.seq)


def keep(agent: Agent, held: HeldRequest, reply: JsonObject | None = None) -> HeldRequest:
    """Save a hold for the client that is connected, with the model's reply encrypted."""
    if reply is not None:
        held.encrypted_reply = vault.encrypt(json.dumps(reply))
    held.due_at = timezone.now() + timedelta(seconds=agent.definition.approval_timeout) + KEPT_FOR
    held.lease_until = None if held.is_delivered else next_expiry()
    held.save()
    jobs.enqueue("drop-hold", held.pk, at=held.due_at)
    return held


def current(held: HeldRequest) -> HeldRequest:
    """Return the row as it is now, unless another connection has joined it or it has ended."""
    now = _mine(held).first()
    if now is None:
        raise Superseded
    now.session = held.session
    return now


def join(agent: Agent, held: HeldRequest) -> None:
    """Give the hold to a new connection. An approval that was used must be given again."""
    if held.is_delivered:
        said, calls = reply_events(held)
        for call in calls:
            if call.requests:
                asked = call.requests[-1]
                reasons = (MAY_HAVE_RUN, *(each for each in asked.reasons if each != MAY_HAVE_RUN))
                judgement = Judgement("ask", reasons, asked.rules)
                request_approval(agent, held.session, call, judgement, said)
    held.generation, held.is_delivered = held.generation + 1, False
    keep(agent, held)


def end(held: HeldRequest | None) -> None:
    if held and held.pk and not _mine(held).delete()[0]:
        raise Superseded


def leave(held: HeldRequest, attempt: Waypoint) -> None:
    """Disconnect, and drop a hold that was made too late for the client's retry to join it."""
    disconnect(held)
    same = Waypoint.objects.filter(session_id=held.session_id, mark=attempt.mark)
    if same.filter(pk__gt=attempt.pk).exists():
        with locked(held.session):
            for unjoined in _mine(held).filter(is_delivered=False):
                drop_hold(unjoined, "The client had sent the request again.")


def disconnect(held: HeldRequest) -> None:
    """Note that the client has gone. This and `renew` need no lock."""
    _mine(held).update(lease_until=None)


def renew(keys: Iterable[int]) -> None:
    connected = HeldRequest.objects.filter(pk__in=list(keys)).exclude(lease_until=None)
    connected.update(lease_until=next_expiry())


def reply_of(held: HeldRequest) -> JsonObject:
    reply: JsonObject = json.loads(vault.decrypt(held.encrypted_reply))
    return reply


def reply_events(held: HeldRequest) -> tuple[Event | None, list[CallState]]:
    """Return the words of the held reply, and how far each of its calls has come."""
    if held.call_seq is None:
        return None, []
    head = get_event(held.session, held.call_seq)
    said, calls, asked = None, {}, {}
    for event in events_of_runs(held.session, [head.run_id or ""], seq__gt=head.seq):
        body, cause = event.body, event.caused_by
        if cause == head.event_id and isinstance(body, AssistantMsg):
            said = event
        elif cause == head.event_id and isinstance(body, ToolCall):
            calls[event.event_id] = CallState(event)
        elif cause in calls and isinstance(body, ApprovalRequested):
            call = asked[event.event_id] = calls[cause]
            call.requests.append(body)
            call.decision = None
        elif cause in asked and isinstance(body, ApprovalDecided):
            asked[cause].decision = body
        elif cause in calls and isinstance(body, ToolResult):
            calls[cause].result = body
    return said, list(calls.values())


def refuse_calls(
    agent: Agent,
    session: Session,
    calls: list[CallState],
    results: list[ToolResult],
    because: str = "Another call of the same reply was refused.",
) -> None:
    """Give each call that has none its result, and take its card out of the inbox."""
    cards = [request.approval_id for call in calls for request in call.requests]
    for approval in Approval.objects.filter(pk__in=cards, status=Approval.Status.PENDING):
        record_decision(approval, "withdrawn", actor=CONSOLE, comment=because)
    drafts = [
        Draft(result, cause=call.event, run_id=call.event.run_id)
        for call, result in zip(calls, results, strict=True)
        if call.result is None
    ]
    append(session, *drafts, actor=agent.actor)


def drop_hold(held: HeldRequest, because: str) -> None:
    """Delete a hold and its reply. Calls that were never sent are refused."""
    if not held.is_delivered:
        _, calls = reply_events(held)
        refusals = [refusal_of(call, call.denial or because) for call in calls]
        refuse_calls(find_agent(held.session.agent), held.session, calls, refusals, because)
    held.delete()


def drop_abandoned(waiting: list[HeldRequest], line: str) -> None:
    """Drop the holds of a line that has moved on, unless a client still waits for one."""
    for held in waiting:
        if held.line == line and not leased(_mine(held)).exists():
            drop_hold(held, "The client went on without it.")


def waiting_in(session: Session) -> list[HeldRequest]:
    """Return the holds that an operator may answer, the main line's first. This needs no lock."""
    unanswered = (h for h in holds_in(session) if not h.is_delivered and h.answer_seq is None)
    return sorted(unanswered, key=lambda held: (bool(held.line), held.request_seq))


def take_over(session: Session, request_seq: int, text: str, *, actor: str) -> Event:
    """Answer a held request in the model's place. None of the model's calls is then run."""
    text = checked_message(text)
    with locked(session):
        held = next((each for each in waiting_in(session) if each.request_seq == request_seq), None)
        if held is None:
            raise Conflict("That request is no longer held, so nothing was sent.", code="not_held")
        _, calls = reply_events(held)
        refusals = [refusal_of(call, "Your operator answered in your place.") for call in calls]
        because = "An operator took over, and answered in the model's place."
        refuse_calls(find_agent(session.agent), session, calls, refusals, because)
        request = get_event(session, held.request_seq)
        draft = Draft(AssistantMsg(text=text), cause=request, run_id=request.run_id)
        [event] = append(session, draft, actor=actor)
        HeldRequest.objects.filter(pk=held.pk).update(answer_seq=event.seq)
        audit(actor, "gateway.taken_over", session.name, seq=event.seq)
    return event


def _mine(held: HeldRequest) -> QuerySet[HeldRequest]:
    return HeldRequest.objects.filter(pk=held.pk, generation=held.generation)


@jobs.handler("drop-hold", reserved=True)
def _drop_if_forgotten(job: Job) -> None:
    rows = HeldRequest.objects.filter(pk=job.subject)
    if found := rows.first():
        with locked(found.session):
            for held in rows.all():
                if held.due_at > timezone.now() or leased(rows).exists():
                    jobs.enqueue(job.kind, held.pk, at=max(held.due_at, timezone.now() + KEPT_FOR))
                else:
                    drop_hold(held, "No client came back for it.")
