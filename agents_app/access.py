"""Finds an agent's things for a principal, refusing those that are out of its reach."""

from django.db.models import QuerySet
from django.http import HttpRequest

from agents_app.models import Agent, Alert, Approval, Run
from agents_app.oversight.approvals import find_approval
from agents_app.runs.queue import find_agent
from memory_app.scopes import reaches
from sessions_app.access.policy import Principal, principal_of
from sessions_app.errors import Forbidden, NotFound
from sessions_app.models import Role

APPROVAL = "APPROVAL_REQUESTED"
ALERTS = ("ALERT", "WARNING")


def agents_for(principal: Principal) -> QuerySet[Agent]:
    rows = Agent.objects.order_by("name")
    return rows.filter(name=principal.agent) if principal.is_confined else rows


def agent_for(principal: Principal, name: str, role: Role = Role.VIEWER) -> Agent:
    principal.require(role)
    principal.require_agent(name)
    return find_agent(name)


def administrator(request: HttpRequest) -> Principal:
    """Return the request's principal, if it is an admin of every agent.

    A token confined to one agent will not do: models and triggers reach the others.
    """
    principal = principal_of(request)
    principal.require_every_agent("Set-up", Role.ADMIN)
    return principal


def approvals_for(principal: Principal) -> QuerySet[Approval]:
    rows = Approval.objects.filter(**_within_reach(principal))
    return rows if principal.may_read(APPROVAL) else rows.none()


def alerts_for(principal: Principal) -> QuerySet[Alert]:
    rows = Alert.objects.filter(**_within_reach(principal))
    rows = rows if principal.may_read("FINDING") else rows.filter(finding=None)
    return rows if principal.may_read(*ALERTS) else rows.none()


def _within_reach(principal: Principal) -> dict[str, str]:
    return {"agent__name": principal.agent} if principal.is_confined else {}


def run_for(principal: Principal, run_id: str, role: Role = Role.VIEWER) -> Run:
    principal.require(role)
    rows = Run.objects.select_related("agent", "session")
    run = rows.filter(pk=run_id).first() if run_id.isprintable() else None
    if run is None:
        raise NotFound(f"There is no run {run_id[:64]!r}.")
    principal.require_agent(run.agent.name)
    return run


def approval_for(principal: Principal, approval_id: str, role: Role = Role.VIEWER) -> Approval:
    """Find an approval within the principal's reach. Nobody decides what they cannot read."""
    principal.require(role)
    principal.require_reading("An approval", APPROVAL)
    approval = find_approval(approval_id)
    principal.require_agent(approval.agent.name)
    return approval


def alert_for(principal: Principal, alert_id: int, role: Role = Role.VIEWER) -> Alert:
    principal.require(role)
    principal.require_reading("An alert", *ALERTS)
    alert = Alert.objects.select_related("agent", "session").filter(pk=alert_id).first()
    if alert is None:
        raise NotFound(f"There is no alert {alert_id}.")
    principal.require_agent(alert.agent.name)
    if hasattr(alert, "finding"):
        principal.require_reading("This alert", "FINDING")
    return alert


def require_backtests(principal: Principal) -> None:
    """Refuse a backtest to a principal that may not read everything a rule can.

    A rule's condition could spell out whatever it reads, one guess at a time.
    """
    principal.require_reading("A backtest", "TOOL_STARTED", "TOOL_RESULT", "OBSERVATION", "STATE")


def require_user(principal: Principal, agent: Agent, user: str) -> None:
    """Refuse to act for a user whose memory scope is out of the principal's reach.

    With memory on, a user's session reads and writes their scope. Otherwise it is a label.
    """
    if user and agent.definition.memory and not reaches(principal, f"user:{user}"):
        raise Forbidden(
            f"{agent.name} remembers its users, and the scope user:{user[:128]} is out of reach "
            f"for {principal.actor}. Make a token with --scope, such as --scope 'user:*'.",
            code="scope_out_of_reach",
        )
