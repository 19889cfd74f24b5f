"""The route that senders post to, outside `/api/v1`, and the list of what became of their posts."""

from datetime import datetime

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from ninja import Router
from pydantic import BaseModel

from agents_app.access import agent_for
from agents_app.models import Delivery
from agents_app.runs.queue import find_agent
from agents_app.triggers.webhooks.receive import find_webhook, receive, recent_deliveries
from sessions_app.access.policy import principal_of
from sessions_app.errors import NotFound, Refusal

PREFIX = "/hooks/"

router = Router(tags=["runs"])


class ServedDelivery(BaseModel):
    received_at: datetime
    outcome: Delivery.Outcome
    detail: str
    session: str | None
    seq: int | None

    @classmethod
    def of(cls, delivery: Delivery) -> "ServedDelivery":
        return cls(
            received_at=delivery.received_at,
            outcome=Delivery.Outcome(delivery.outcome),
            detail=delivery.detail,
            session=delivery.session.name if delivery.session else None,
            seq=delivery.seq,
        )


class Deliveries(BaseModel):
    deliveries: list[ServedDelivery]


@router.get("/agents/{name}/webhooks/{webhook}/deliveries", response=Deliveries)
def list_deliveries(request: HttpRequest, name: str, webhook: str) -> Deliveries:
    """The latest, newest first."""
    principal = principal_of(request)
    agent = agent_for(principal, name)
    principal.require_reading("A delivery", "TRIGGER")
    recent = recent_deliveries(agent, find_webhook(agent, webhook))
    return Deliveries(deliveries=[ServedDelivery.of(each) for each in recent])


@csrf_exempt
@login_not_required
@require_POST
def deliver(request: HttpRequest, name: str, webhook: str) -> HttpResponse:
    """A delivery that is filtered out or a repeat gets 200, so that its sender does not retry."""
    headers = {key.lower(): value for key, value in request.headers.items()}
    try:
        agent = find_agent(name)
        delivery = receive(agent, find_webhook(agent, webhook), headers, request.body)
    except Refusal as refusal:
        if isinstance(refusal, NotFound):  # A stranger is not told which agents there are.
            refusal = NotFound("There is no such webhook.")
        return refusal.add_headers(JsonResponse(refusal.body, status=refusal.status))
    is_new = delivery.outcome in (Delivery.Outcome.TAKEN, Delivery.Outcome.WAITING)
    answer = ServedDelivery.of(delivery).model_dump(mode="json")
    return JsonResponse(answer, status=202 if is_new else 200)
