"""What a person is shown of a call or an alert, in the thread and the inbox alike."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from agents_app.events import ApprovalRequested
from agents_app.models import Alert, Approval
from agents_app.oversight.alerts import event_of
from agents_app.oversight.rules import as_logged
from agents_app.runs.queue import find_agent
from sessions_app.access.policy import Principal
from sessions_app.log.event import Event
from sessions_app.log.read import events_at
from sessions_app.models import Session
from sessions_app.values import JsonObject


@dataclass
class ApprovalCard:
    principal: Principal
    session: Session
    asked: Event
    decided: Event | None

    @classmethod
    def of(cls, principal: Principal, approval: Approval) -> "ApprovalCard":
        session = approval.session
        seqs = [seq for seq in (approval.request_seq, approval.decision_seq) if seq]
        asked, *decided = principal.visible(session, events_at(session, seqs))
        return cls(principal, session, asked, decided[0] if decided else None)

    @property
    def request(self) -> ApprovalRequested:
        return self.asked.as_a(ApprovalRequested)

    @property
    def is_open(self) -> bool:
        """Whether it awaits a decision. A copy in a fork or an import waits for nobody."""
        return self.decided is None and self.asked.origin == "live"

    @cached_property
    def changeable_rules(self) -> list[JsonObject]:
        """The rules on the card that the agent still has, if the viewer may change them."""
        if not (self.request.rules and self.principal.is_admin and self.asked.origin == "live"):
            return []
        current = map(as_logged, find_agent(self.session.agent).definition.rules)
        return [rule for rule in current if rule in self.request.rules]

    @cached_property
    def expires_at(self) -> datetime | None:
        rows = Approval.objects.filter(pk=self.request.approval_id)
        return rows.values_list("expires_at", flat=True).first()

    @cached_property
    def reasoning(self) -> Event | None:
        return self._event_at(self.request.reasoning_seq)

    @cached_property
    def observation(self) -> Event | None:
        return self._event_at(self.request.observation_seq)

    def _event_at(self, seq: int | None) -> Event | None:
        found = events_at(self.session, [seq]) if seq else []
        return next(iter(self.principal.visible(self.session, found)), None)


@dataclass(frozen=True)
class AlertCard:
    alert: Alert
    raised: Event

    @classmethod
    def of(cls, principal: Principal, alert: Alert) -> "AlertCard":
        [raised] = principal.visible(alert.session, [event_of(alert)])
        return cls(alert, raised)

    @property
    def severity(self) -> str:
        return str(self.raised.payload.get("severity", "warning"))

    @property
    def tone(self) -> str:
        return {"critical": "error", "info": "observation"}.get(self.severity, "guard")
