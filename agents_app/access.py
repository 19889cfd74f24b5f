"""Finds an agent's things for a principal, refusing those that are out of its reach."""

from django.db.models import QuerySet

from agents_app.models import Agent, Alert, Approval, Run
from agents_app.oversight.approvals import find_approval
from agents_app.runs import find_agent
from sessions_app.access.policy import Principal
from sessions_app.errors import NotFound
from sessions_app.models import Role


def agents_for(principal: Principal) -> QuerySet[Agent]:
    rows = Agent.objects.order_by("name")
    return rows.filter(name=principal.agent) if principal.is_confined else rows


def agent_for(principal: Principal, name: str, role: Role = Role.VIEWER) -> Agent:
    principal.require(role)
    principal.require_agent(name)
    return find_agent(name)


def run_for(principal: Principal, run_id: str, role: Role = Role.VIEWER) -> Run:
    principal.require(role)
    rows = Run.objects.select_related("agent", "session")
    run = rows.filter(pk=run_id).first() if run_id.isprintable() else None
    if run is None:
        raise NotFound(f"There is no run {run_id[:64]!r}.")
    principal.require_agent(run.agent.name)
    return run


def approval_for(principal: Principal, approval_id: str, role: Role = Role.VIEWER) -> Approval:
    principal.require(role)
    approval = find_approval(approval_id)
    principal.require_agent(approval.run.agent.name)
    return approval


def alert_for(principal: Principal, alert_id: int, role: Role = Role.VIEWER) -> Alert:
    principal.require(role)
    alert = Alert.objects.select_related("agent", "session").filter(pk=alert_id).first()
    if alert is None:
        raise NotFound(f"There is no alert {alert_id}.")
    principal.require_agent(alert.agent.name)
    return alert
