"""Routes that list and acknowledge alerts."""

from datetime import datetime
from typing import Literal

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel

from agents_app.access import alert_for, alerts_for
from agents_app.models import Alert
from agents_app.oversight.alerts import acknowledge, event_of
from sessions_app.access.policy import principal_of
from sessions_app.api.forms import Body, PageSize, page_of
from sessions_app.log.schemas import Seq
from sessions_app.models import Role

router = Router(tags=["alerts"])


class Acknowledgement(Body):
    note: str = ""


class ServedAlert(BaseModel):
    id: int
    agent: str
    session: str
    seq: int
    text: str
    severity: str
    count: int
    created_at: datetime
    last_raised_at: datetime
    acknowledged_at: datetime | None

    @classmethod
    def of(cls, alert: Alert) -> "ServedAlert":
        payload = event_of(alert).payload
        return cls(
            id=alert.pk,
            agent=alert.agent.name,
            session=alert.session.name,
            seq=alert.seq,
            text=payload["text"],
            severity=payload.get("severity", "warning"),
            count=alert.count,
            created_at=alert.created_at,
            last_raised_at=alert.last_raised_at,
            acknowledged_at=alert.acknowledged_at,
        )


class AlertPage(BaseModel):
    alerts: list[ServedAlert]
    next: int | None


@router.get("/alerts", response=AlertPage)
def list_alerts(
    request: HttpRequest,
    status: Literal["open", "acknowledged"] | None = None,
    after: Seq = 0,
    limit: PageSize = 100,
) -> AlertPage:
    """Oldest first. Pass `next` as `after` until it is null."""
    rows = alerts_for(principal_of(request)).filter(pk__gt=after)
    if status:
        rows = rows.filter(acknowledged_at__isnull=status == "open")
    page, following = page_of(rows.select_related("agent", "session"), limit)
    return AlertPage(alerts=[ServedAlert.of(each) for each in page], next=following)


@router.post("/alerts/{alert_id}/acknowledge", response=ServedAlert)
def acknowledge_alert(
    request: HttpRequest,
    alert_id: int,
    body: Acknowledgement = Acknowledgement(),  # noqa: B008
) -> ServedAlert:
    """Close the alert. The agent is told, with the note."""
    principal = principal_of(request)
    alert = alert_for(principal, alert_id, Role.OPERATOR)
    acknowledge(alert, actor=principal.actor, note=body.note)
    return ServedAlert.of(alert)
