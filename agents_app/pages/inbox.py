"""The inbox: everything that waits for a person."""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agents_app.access import alerts_for, approvals_for
from agents_app.models import Alert, Approval
from agents_app.oversight.alerts import open_alerts
from agents_app.oversight.approvals import pending
from agents_app.pages.cards import AlertCard, ApprovalCard
from sessions_app.access.policy import Principal, principal_of

MAX_CARDS = 50
MAX_DECIDED = 10
_URGENCY = ("critical", "warning", "info")


@dataclass
class Inbox:
    principal: Principal
    max_requests: int = MAX_CARDS

    @cached_property
    def count(self) -> int:
        return self._approvals().count() + self._alerts().count()

    @cached_property
    def requests(self) -> list[ApprovalCard]:
        """The pending approvals, oldest first, so that a new one never moves a button."""
        return ApprovalCard.all_of(self.principal, list(self._approvals()[: self.max_requests]))

    @property
    def batch(self) -> list[str]:
        requests = (card.request for card in self.requests)
        return [request.approval_id for request in requests if request.kind == "permission"]

    @cached_property
    def alerts(self) -> list[AlertCard]:
        """The open alerts: the gravest first, then the newest. A repeat keeps its place."""
        newest = self._alerts().order_by("-pk")[:MAX_CARDS]
        cards = AlertCard.all_of(self.principal, list(newest))
        return sorted(cards, key=lambda card: _URGENCY.index(card.severity))

    @property
    def not_shown(self) -> int:
        return max(self.count - len(self.requests) - len(self.alerts), 0)

    @cached_property
    def decided(self) -> list[ApprovalCard]:
        rows = approvals_for(self.principal)
        closed = rows.exclude(decision_seq=None).select_related("agent", "session")
        newest = closed.order_by("-pk")[:MAX_DECIDED]
        return ApprovalCard.all_of(self.principal, list(newest))

    def _approvals(self) -> QuerySet[Approval]:
        return pending() & approvals_for(self.principal)

    def _alerts(self) -> QuerySet[Alert]:
        return open_alerts() & alerts_for(self.principal)


@require_safe
@never_cache
def show(request: HttpRequest) -> HttpResponse:
    principal = principal_of(request)
    return render(request, "inbox/page.html", {"principal": principal, "inbox": Inbox(principal)})


@require_safe
@never_cache
def count(request: HttpRequest) -> HttpResponse:
    return render(request, "inbox/count.html")
