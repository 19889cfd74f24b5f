"""Routes for monitors, their findings, and digests."""

from datetime import date, datetime
from typing import Self

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import agent_for
from agents_app.definition.monitors import SHIPPED, Monitor
from agents_app.models import Agent, Finding
from agents_app.review.checks import Result
from agents_app.review.digest import Digest, Span, digest_of
from agents_app.review.events import FindingRaised, Status
from agents_app.review.findings import (
    READING,
    Record,
    decide_finding,
    event_of,
    finding_for,
    findings_for,
    records_of,
)
from agents_app.review.trial import MAX_CHECKS, Plan, Stretch, plan_trial, try_monitor
from agents_app.setup.edit import replace_monitor
from sessions_app.access.policy import principal_of
from sessions_app.api.forms import Body, PageSize, page_of
from sessions_app.log.schemas import Identifier, Seq
from sessions_app.masking.mask import mask_value
from sessions_app.models import Role
from sessions_app.values import JsonObject

router = Router(tags=["review"])


class ServedMonitor(Record):
    monitor: JsonObject


class Monitors(BaseModel):
    monitors: list[ServedMonitor]
    shipped: dict[str, str] = Field(description="The question of each that needs only its name.")


class NewTrial(Body):
    monitor: Monitor
    count: int = Field(10, ge=1, le=MAX_CHECKS)


class NewCheck(Body, Stretch):
    monitor: Monitor


class FindingDecision(Body):
    status: Status
    note: str = ""


class ServedFinding(BaseModel):
    id: int
    agent: str
    monitor: str
    session: str
    seq: int = Field(description="Of the finding's own event.")
    seqs: tuple[int, ...] = Field(description="The events that it cites.")
    reason: str
    status: str
    created_at: datetime

    @classmethod
    def of(cls, finding: Finding) -> Self:
        raised = event_of(finding).as_a(FindingRaised)
        return cls(
            id=finding.pk,
            agent=finding.agent.name,
            monitor=finding.monitor,
            session=finding.session.name,
            seq=finding.seq,
            seqs=raised.seqs,
            reason=raised.text,
            status=finding.status,
            created_at=finding.created_at,
        )


class FindingPage(BaseModel):
    findings: list[ServedFinding]
    next: int | None


@router.get("/findings", response=FindingPage)
def list_findings(
    request: HttpRequest,
    agent: Identifier | None = None,
    monitor: Identifier | None = None,
    session: Identifier | None = None,
    status: Status | None = None,
    after: Seq = 0,
    limit: PageSize = 100,
) -> FindingPage:
    """Oldest first. Pass `next` as `after` until it is null."""
    wanted = {"agent__name": agent, "monitor": monitor, "session__name": session, "status": status}
    rows = findings_for(principal_of(request)).filter(**{k: v for k, v in wanted.items() if v})
    page, following = page_of(rows.filter(pk__gt=after), limit)
    return FindingPage(findings=[ServedFinding.of(each) for each in page], next=following)


@router.post("/findings/{finding_id}", response=ServedFinding)
def decide(request: HttpRequest, finding_id: Seq, body: FindingDecision) -> ServedFinding:
    """Confirm it, dismiss it, or open it again. The agent is not told."""
    principal = principal_of(request)
    finding = finding_for(principal, finding_id, Role.OPERATOR)
    decide_finding(finding, body.status, actor=principal.actor, note=body.note)
    return ServedFinding.of(finding)


@router.get("/agents/{name}/monitors", response=Monitors)
def list_monitors(request: HttpRequest, name: str) -> Monitors:
    principal_of(request).require_reading("A monitor's record", *READING)
    return _monitors_of(agent_for(principal_of(request), name))


@router.post("/agents/{name}/monitors", response=Monitors)
def add_monitor(request: HttpRequest, name: str, body: Monitor) -> Monitors:
    return _change(request, name, None, body)


@router.put("/agents/{name}/monitors/{monitor}", response=Monitors)
def change_monitor(request: HttpRequest, name: str, monitor: str, body: Monitor) -> Monitors:
    return _change(request, name, monitor, body)


@router.delete("/agents/{name}/monitors/{monitor}", response=Monitors)
def remove_monitor(request: HttpRequest, name: str, monitor: str) -> Monitors:
    return _change(request, name, monitor, None)


@router.post("/agents/{name}/monitor-trials", response=Plan)
def plan(request: HttpRequest, name: str, body: NewTrial) -> Plan:
    """List what a trial would check, and what that would cost. No model is called."""
    principal = principal_of(request)
    return plan_trial(
        principal, agent_for(principal, name, Role.OPERATOR), body.monitor, body.count
    )


@router.post("/agents/{name}/monitor-checks", response=Result)
def check(request: HttpRequest, name: str, body: NewCheck) -> Result:
    """Check one of a trial's stretches. It raises no finding."""
    principal = principal_of(request)
    return try_monitor(principal, agent_for(principal, name, Role.OPERATOR), body.monitor, body)


@router.get("/agents/{name}/digest", response=Digest)
def get_digest(
    request: HttpRequest, name: str, span: Span = "daily", day: date | None = None
) -> Digest:
    """For the day or week that ends with `day` in the agent's time zone; by default, today."""
    principal = principal_of(request)
    return digest_of(principal, agent_for(principal, name), span, day)


def _change(request: HttpRequest, name: str, old: str | None, new: Monitor | None) -> Monitors:
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.ADMIN)
    replace_monitor(agent, old, new, seen=None, actor=principal.actor)
    return _monitors_of(agent)


def _monitors_of(agent: Agent) -> Monitors:
    records = records_of(agent)
    monitors = [
        ServedMonitor(
            monitor=mask_value(each.model_dump(exclude_unset=True)), **dict(records[each.name])
        )
        for each in agent.definition.monitors
    ]
    return Monitors(monitors=monitors, shipped=SHIPPED)
