"""Routes for the calls that wait for a person."""

from datetime import datetime

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import approval_for, approvals_for
from agents_app.events import ApprovalRequested
from agents_app.models import Approval
from agents_app.oversight.approvals import Choice, decide, decide_all
from sessions_app.access.policy import principal_of
from sessions_app.api.forms import Body, Cursor, PageSize, page_of
from sessions_app.log.read import get_event
from sessions_app.models import Role
from sessions_app.values import JsonObject

router = Router(tags=["approvals"])


class Decision(Body):
    decision: Choice = Field(description="An unknown outcome takes `happened` or `did_not_happen`.")
    note: str = ""


class OneDecision(Decision):
    arguments: JsonObject | None = Field(None, description="Approve with these instead.")


class BatchDecision(Decision):
    ids: list[str] = Field(min_length=1, max_length=1000)


class ServedApproval(BaseModel):
    id: str
    kind: Approval.Kind
    status: Approval.Status
    tool: str
    arguments: JsonObject
    reasons: list[str]
    agent: str
    session: str
    run_id: str
    seq: int
    created_at: datetime
    expires_at: datetime | None
    decided_by: str | None
    note: str | None

    @classmethod
    def of(cls, approval: Approval) -> "ServedApproval":
        session = approval.session
        asked = get_event(session, approval.request_seq)
        request = asked.as_a(ApprovalRequested)
        decided = get_event(session, approval.decision_seq) if approval.decision_seq else None
        return cls(
            id=approval.id,
            kind=Approval.Kind(approval.kind),
            status=Approval.Status(approval.status),
            tool=approval.tool,
            arguments=decided.payload.get("arguments", {}) if decided else request.arguments,
            reasons=list(request.reasons),
            agent=approval.agent.name,
            session=session.name,
            run_id=asked.run_id or "",
            seq=approval.request_seq,
            created_at=approval.created_at,
            expires_at=approval.expires_at,
            decided_by=decided.actor if decided else None,
            note=decided.payload.get("comment") if decided else None,
        )


class ApprovalPage(BaseModel):
    approvals: list[ServedApproval]
    next: str | None = None


@router.get("/approvals", response=ApprovalPage)
def list_approvals(
    request: HttpRequest,
    status: Approval.Status | None = None,
    after: Cursor = "",
    limit: PageSize = 100,
) -> ApprovalPage:
    """Oldest first. Pass `next` as `after` until it is null."""
    rows = approvals_for(principal_of(request)).filter(pk__gt=after)
    if status:
        rows = rows.filter(status=status)
    page, following = page_of(rows.select_related("agent", "session"), limit)
    return ApprovalPage(approvals=[ServedApproval.of(each) for each in page], next=following)


@router.post("/approvals", response=ApprovalPage)
def decide_batch(request: HttpRequest, body: BatchDecision) -> ApprovalPage:
    """Decide several alike, all or nothing."""
    principal = principal_of(request)
    approvals = [approval_for(principal, each, Role.OPERATOR) for each in dict.fromkeys(body.ids)]
    decide_all(approvals, body.decision, actor=principal.actor, note=body.note)
    return ApprovalPage(approvals=[ServedApproval.of(approval) for approval in approvals])


@router.get("/approvals/{approval_id}", response=ServedApproval)
def get_approval(request: HttpRequest, approval_id: str) -> ServedApproval:
    return ServedApproval.of(approval_for(principal_of(request), approval_id))


@router.post("/approvals/{approval_id}", response=ServedApproval)
def decide_one(request: HttpRequest, approval_id: str, body: OneDecision) -> ServedApproval:
    """The first decision wins; any later one gets 409."""
    principal = principal_of(request)
    approval = approval_for(principal, approval_id, Role.OPERATOR)
    decide(approval, body.decision, actor=principal.actor, note=body.note, arguments=body.arguments)
    return ServedApproval.of(approval)
