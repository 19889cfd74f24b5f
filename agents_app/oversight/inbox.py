"""Puts calls in front of a person, and takes them away again. Call under the session's lock."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agents_app.events import ApprovalDecided, ApprovalRequested, Decision
from agents_app.models import Agent, Approval, Run
from agents_app.oversight.facts import latest_observation
from agents_app.oversight.notifications import notify
from agents_app.oversight.rules import Judgement
from agents_app.runs.progress import CallState, log_in_run
from sessions_app.db.prepared import prepared
from sessions_app.log.append import CONSOLE, append
from sessions_app.log.event import Draft, Event, new_id
from sessions_app.log.forwarded import is_clients_reminder
from sessions_app.log.payloads import ToolResult
from sessions_app.log.read import get_event
from sessions_app.models import Session
from sessions_app.values import JsonObject
from sessions_app.work import jobs


def request_approval(
    agent: Agent, session: Session, state: CallState, judgement: Judgement, said: Event | None
) -> None:
    """Put a card for the call in the inbox. `said` holds the agent's words that came with it."""
    observation = latest_observation(agent, session, session.last_seq)
    if observation and is_clients_reminder(observation):
        observation = None
    request = ApprovalRequested(
        approval_id=new_id(),
        kind="permission",
        call_id=state.call_id,
        tool=state.name,
        arguments=state.arguments,
        reasons=judgement.reasons,
        rules=judgement.rules,
        observation_seq=observation.seq if observation else None,
        reasoning_seq=said.seq if said else None,
    )
    timeout = timedelta(seconds=agent.definition.approval_timeout)
    approval = _file(agent, session, state, request, timeout)
    if not session.forked_from_id:
        jobs.enqueue("remind", approval.id, at=approval.created_at + timeout / 2)
    jobs.enqueue("expire", approval.id, at=approval.expires_at)


def report_unknown_outcome(run: Run, state: CallState, cause: str) -> None:
    """Give the call its result, and ask a person what really happened."""
    text = (
        f"Error: outcome unknown. {cause} It may or may not have taken effect. It will not be "
        "repeated until your operator has checked."
    )
    call_id = state.call_id
    result = ToolResult(call_id=call_id, text=text, is_error=True, outcome="unknown")
    log_in_run(run, result, cause=state.event)
    request = ApprovalRequested(
        approval_id=new_id(),
        kind="outcome",
        call_id=call_id,
        tool=state.name,
        arguments=state.starts[-1].arguments,
        reasons=(cause,),
    )
    _file(run.agent, run.session, state, request, timeout=None)


def is_unsettled(agent: Agent, tool: str, arguments: JsonObject) -> bool:
    unknown = Approval.objects.filter(
        status=Approval.Status.PENDING, kind=Approval.Kind.OUTCOME, agent=agent, tool=tool
    )
    requests = (get_event(approval.session, approval.request_seq) for approval in unknown)
    # A call whose arguments were redacted may have been this one.
    return any(e.redacted or e.as_a(ApprovalRequested).arguments == arguments for e in requests)


@prepared
def _pending_permissions(run_id: str) -> QuerySet[Approval]:
    return Approval.objects.filter(run_id=run_id, status="pending", kind=Approval.Kind.PERMISSION)


def withdraw_requests(run: Run) -> None:
    for approval in _pending_permissions(run.pk):
        record_decision(approval, "withdrawn", actor=CONSOLE)


def record_decision(
    approval: Approval,
    decision: Decision,
    *,
    actor: str,
    arguments: JsonObject | None = None,
    comment: str = "",
) -> Event:
    asked = get_event(approval.session, approval.request_seq)
    request = asked.as_a(ApprovalRequested)
    decided = ApprovalDecided(
        approval_id=approval.id,
        call_id=request.call_id,
        tool=request.tool,
        decision=decision,
        arguments=request.arguments if arguments is None else arguments,
        edited=arguments not in (None, request.arguments),
        comment=comment,
    )
    # Settling an outcome is news for whichever run comes next, not a part of the old one.
    run_id = asked.run_id if approval.kind == Approval.Kind.PERMISSION else None
    keep_keys = keep_keys_of(approval.agent, request.tool)
    draft = Draft(decided, cause=asked, run_id=run_id, keep_keys=keep_keys)
    [event] = append(approval.session, draft, actor=actor)

    approval.status = decision if run_id else Approval.Status.SETTLED
    approval.decision_seq = event.seq
    approval.save(update_fields=["status", "decision_seq"])
    return event


def request_of(approval: Approval) -> ApprovalRequested:
    return get_event(approval.session, approval.request_seq).as_a(ApprovalRequested)


def keep_keys_of(agent: Agent, tool: str) -> set[str]:
    """Return the keys that were left unmasked in the call, and so are in every quote of it."""
    own = [each for each in agent.definition.tools if each.name == tool]
    servers = [each for each in agent.definition.mcp if each.offers(tool)]
    return {key for reach in own or servers for key in reach.keep_keys}


def _file(
    agent: Agent,
    session: Session,
    state: CallState,
    request: ApprovalRequested,
    timeout: timedelta | None,
) -> Approval:
    run_id, keep_keys = state.event.run_id, keep_keys_of(agent, state.name)
    draft = Draft(request, cause=state.event, run_id=run_id, keep_keys=keep_keys)
    [event] = append(session, draft, actor=agent.actor)
    approval = Approval.objects.create(
        id=request.approval_id,
        agent=agent,
        session=session,
        run_id=run_id if agent.definition.can.be_run else None,
        kind=request.kind,
        tool=request.tool,
        request_seq=event.seq,
        expires_at=timezone.now() + timeout if timeout else None,
    )
    # A fork is someone's experiment, and pages nobody. An unknown outcome holds up the real agent.
    if not session.forked_from_id or request.kind == "outcome":
        notify(agent, "approval", approval.id)
    return approval
