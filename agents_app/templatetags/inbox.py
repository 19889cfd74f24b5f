"""What waits for a person, for pages whose own app may not import this one."""

from django import template
from django.db.models import QuerySet

from agents_app.access import APPROVAL, alerts_for
from agents_app.models import Alert, Approval, Finding
from agents_app.oversight.approvals import pending
from agents_app.pages.cards import ApprovalCard
from agents_app.pages.inbox import MAX_CARDS, Inbox
from sessions_app.access.policy import Principal
from sessions_app.db.prepared import prepared
from sessions_app.log.event import Event
from sessions_app.models import Session, User
from sessions_app.pages.pairing import ThreadRow

register = template.Library()


@register.simple_tag
def inbox_of(user: User, max_requests: int = MAX_CARDS) -> Inbox:
    return Inbox(Principal.of(user), max_requests)


@register.simple_tag
def approval_card(principal: Principal, session: Session, row: ThreadRow) -> ApprovalCard:
    return ApprovalCard(principal, session, row.event, row.answer)


@register.simple_tag
def requests_holding(principal: Principal, session: Session) -> list[Approval]:
    principal.require_agent(session.agent)
    return _permissions_awaited(session.pk) if principal.may_read(APPROVAL) else []


@prepared
def _permissions_awaited(session_id: int) -> QuerySet[Approval]:
    waiting = pending().select_related(None)
    return waiting.filter(session=session_id, kind=Approval.Kind.PERMISSION)


@register.simple_tag
def alert_opened_by(principal: Principal, session: Session, event: Event) -> Alert | None:
    return alerts_for(principal).filter(session=session, seq=event.seq).first()


@register.simple_tag
def finding_raised_by(session: Session, event: Event) -> Finding | None:
    return Finding.objects.filter(session=session, seq=event.seq).first()
