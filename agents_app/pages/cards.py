"""What a person is shown of a call or an alert, in the thread and the inbox alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from agents_app.events import ApprovalRequested
from agents_app.models import Agent, Alert, Approval
from agents_app.oversight.rules import as_logged
from agents_app.runs.queue import find_agent
from sessions_app.access.policy import Principal
from sessions_app.log.event import Event
from sessions_app.log.read import events_across, events_at
from sessions_app.models import Session
from sessions_app.values import JsonObject

Place = tuple[Session, int | None]


@dataclass
class ApprovalCard:
    principal: Principal
    session: Session
    asked: Event
    decided: Event | None

    @classmethod
    def of(cls, principal: Principal, approval: Approval) -> "ApprovalCard":
        return cls.all_of(principal, [approval])[0]

    @classmethod
    def all_of(cls, principal: Principal, approvals: Sequence[Approval]) -> list["ApprovalCard"]:
        """Build the cards with all that they show, in two queries however many they are."""
        own = [(a.session, seq) for a in approvals for seq in (a.request_seq, a.decision_seq)]
        read = _visible_at(principal, own)
        cards = [
            cls(
                principal,
                a.session,
                read[a.session, a.request_seq],
                read.get((a.session, a.decision_seq)),
            )
            for a in approvals
        ]
        grounds = _visible_at(principal, [place for card in cards for place in card._grounds])
        for card, approval in zip(cards, approvals, strict=True):
            card.agent, card.expires_at = approval.agent, approval.expires_at
            card.reasoning, card.observation = map(grounds.get, card._grounds)
        return cards

    @property
    def request(self) -> ApprovalRequested:
        return self.asked.as_a(ApprovalRequested)

    @property
    def is_open(self) -> bool:
        """Whether it awaits a decision. A copy in a fork or an import waits for nobody."""
        return self.decided is None and self.asked.origin == "live"

    @cached_property
    def agent(self) -> Agent:
        return find_agent(self.session.agent)

    @property
    def is_paused(self) -> bool:
        return self.session.paused or self.agent.pauses(self.session)

    @property
    def reasons(self) -> list[tuple[str, list[tuple[int, JsonObject]]]]:
        """Each reason with the rules that gave it, and their places in the request."""
        request = self.request
        rules: dict[str, list[tuple[int, JsonObject]]] = {each: [] for each in request.reasons}
        for place, rule in enumerate(request.rules):
            own = (each for each in request.reasons if rule.get("reason", "\0") in each)
            rules.setdefault(next(own, ""), []).append((place, rule))
        return list(rules.items())

    @cached_property
    def changeable_rules(self) -> list[JsonObject]:
        """The rules on the card that the agent still has, if the viewer may change them."""
        if not (self.request.rules and self.principal.is_admin and self.asked.origin == "live"):
            return []
        current = map(as_logged, self.agent.definition.rules)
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

    @property
    def _grounds(self) -> list[Place]:
        request = self.request
        return [(self.session, request.reasoning_seq), (self.session, request.observation_seq)]

    def _event_at(self, seq: int | None) -> Event | None:
        found = events_at(self.session, [seq]) if seq else []
        return next(iter(self.principal.visible(self.session, found)), None)


@dataclass(frozen=True)
class AlertCard:
    alert: Alert
    raised: Event

    @classmethod
    def of(cls, principal: Principal, alert: Alert) -> "AlertCard":
        return cls.all_of(principal, [alert])[0]

    @classmethod
    def all_of(cls, principal: Principal, alerts: Sequence[Alert]) -> list["AlertCard"]:
        read = _visible_at(principal, [(alert.session, alert.seq) for alert in alerts])
        return [cls(alert, read[alert.session, alert.seq]) for alert in alerts]

    @property
    def severity(self) -> str:
        return str(self.raised.payload.get("severity", "warning"))

    @property
    def tone(self) -> str:
        return {"critical": "error", "info": "observation"}.get(self.severity, "guard")


def _visible_at(principal: Principal, places: Sequence[Place]) -> dict[Place, Event]:
    found = events_across([(session, seq) for session, seq in places if seq])
    return {(session, e.seq): principal.visible(session, [e])[0] for session, e in found}
