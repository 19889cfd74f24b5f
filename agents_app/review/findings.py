"""Findings: raising one, deciding it, and how often each monitor was right."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Count, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field

from agents_app.access import agents_for
from agents_app.definition.monitors import Monitor
from agents_app.models import Agent, Alert, Finding, MonitorRecord
from agents_app.oversight.alerts import open_alert
from agents_app.review.events import FindingDecided, FindingRaised, Status
from sessions_app.access.policy import Principal
from sessions_app.actions.ratings import MAX_NOTE_CHARS
from sessions_app.errors import Conflict, Invalid, NotFound
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft, Event
from sessions_app.log.read import get_event
from sessions_app.models import Role, Session

READING = ("FINDING", "FINDING_DECIDED")


class Record(BaseModel):
    """Since the monitor was added, or what it looks for was changed."""

    checked: int
    not_checked: int
    open: int
    confirmed: int
    dismissed: int
    precision: float | None = Field(description="The share of decided findings that were right.")


def findings_for(principal: Principal) -> QuerySet[Finding]:
    principal.require_reading("A finding", *READING)
    rows = Finding.objects.filter(agent__in=agents_for(principal))
    return rows.select_related("agent", "session")


def finding_for(principal: Principal, finding_id: int, role: Role = Role.VIEWER) -> Finding:
    principal.require(role)
    principal.require_reading("A finding", *READING)
    finding = Finding.objects.select_related("agent", "session").filter(pk=finding_id).first()
    if finding is None:
        raise NotFound(f"There is no finding {finding_id}.")
    principal.require_agent(finding.agent.name)
    return finding


def raise_finding(
    agent: Agent, session: Session, monitor: Monitor, reason: str, seqs: Sequence[int]
) -> None:
    with locked(session):
        [event] = append(
            session, FindingRaised(monitor=monitor.name, text=reason, seqs=tuple(seqs))
        )
        key = f"finding:{event.event_id}"
        alert = open_alert(agent, session, key, lambda: event) if monitor.alert else None
        Finding.objects.create(
            agent=agent, session=session, seq=event.seq, monitor=monitor.name, alert=alert
        )


def decide_finding(
    finding: Finding, status: Status, *, actor: str, note: str = "", seen: Status | None = None
) -> None:
    """Confirm, dismiss or reopen it, and close its alert. `seen` is the status that was shown."""
    if len(note) > MAX_NOTE_CHARS:
        raise Invalid(f"A note may hold at most {MAX_NOTE_CHARS:,} characters.")
    with locked(finding.session):
        finding.refresh_from_db(fields=["status"])
        if finding.status == status or seen not in (None, finding.status):
            raise Conflict(f"That finding is {finding.status} already.", code="already_decided")
        body = FindingDecided.model_validate(
            {"monitor": finding.monitor, "finding_seq": finding.seq, "comment": note.strip()}
            | {"status": status, "was": finding.status}
        )
        append(finding.session, Draft(body, cause=event_of(finding)), actor=actor)
        finding.status = status
        finding.save(update_fields=["status"])
        alert = Alert.objects.filter(finding=finding, acknowledged_at=None)
        alert.update(acknowledged_at=timezone.now())


def event_of(finding: Finding) -> Event:
    return get_event(finding.session, finding.seq)


def records_of(agent: Agent) -> dict[str, Record]:
    records = {}
    for row in MonitorRecord.objects.filter(agent=agent):
        own = agent.findings.filter(monitor=row.name, created_at__gte=row.since)
        counts = Counter(dict(own.values_list("status").annotate(Count("pk"))))
        decided = counts["confirmed"] + counts["dismissed"]
        records[row.name] = Record(
            checked=row.checked,
            not_checked=row.not_checked,
            precision=counts["confirmed"] / decided if decided else None,
            **{status: counts[status] for status in ("open", "confirmed", "dismissed")},
        )
    return records
