"""Takes a delivery to a webhook or drops it, and records which and why."""

from datetime import timedelta
from hashlib import sha256
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agents_app.definition.webhooks import Webhook
from agents_app.models import Agent, Delivery
from agents_app.triggers.watch import queue_run_for
from agents_app.triggers.webhooks import incidents
from agents_app.triggers.webhooks.reading import Filtered, Reading, read_delivery
from agents_app.triggers.webhooks.senders import Headers, verify
from sessions_app.access.rate_limit import check_rate_limit
from sessions_app.errors import Conflict, NotFound, Refusal, TooLarge
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft, new_id
from sessions_app.masking.mask import mask_text

MAX_BODY_BYTES = 1_000_000
KEPT_FOR = timedelta(days=30)
"""How long a delivery that was taken is listed, and its repeats are known."""
KEPT_DROPPED = 50
"""Of each outcome."""
RECENT = 50

Outcome = Delivery.Outcome


def find_webhook(agent: Agent, name: str) -> Webhook:
    if (webhook := agent.definition.webhook(name)) is None:
        raise NotFound(f"The agent {agent.name} has no webhook {name[:64]!r}.")
    return webhook


def recent_deliveries(agent: Agent, webhook: Webhook) -> QuerySet[Delivery]:
    return _deliveries(agent, webhook).select_related("session").order_by("-received_at")[:RECENT]


def check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"A delivery may hold at most {MAX_BODY_BYTES:,} bytes.")


def receive(agent: Agent, webhook: Webhook, headers: Headers, body: bytes) -> Delivery:
    """Log a delivery and have a run read it, unless it is refused, filtered out or a repeat."""
    try:
        check_body_size(len(body))
        if agent.lost_secrets:
            raise Conflict("The agent has lost a stored secret.", code="secret_missing")
        delivery_id = verify(webhook, headers, body)
        check_rate_limit(f"webhook:{agent.name}/{webhook.name}")
        if agent.retired:
            raise Conflict(f"{agent.name} is retired.", code="agent_retired")
        reading = read_delivery(webhook, body, headers.get("x-github-event", ""))
        return _take(agent, webhook, reading, reading.delivery_id or delivery_id)
    except Filtered as cause:
        return _drop(agent, webhook, Outcome.FILTERED, str(cause))
    except Refusal as refusal:
        _note_refusal(agent, webhook, str(refusal))
        raise


def _take(agent: Agent, webhook: Webhook, reading: Reading, delivery_id: str) -> Delivery:
    key = sha256(delivery_id.encode()).hexdigest() if delivery_id else None
    with locked(session := agent.main_session):
        if key and (first := _deliveries(agent, webhook).filter(key=key).first()):
            place = {"session": first.session, "seq": first.seq}
            return _drop(agent, webhook, Outcome.REPEAT, "It had been delivered before.", **place)
        if reading.session_key:
            title = reading.trigger.reason
            session = incidents.session_for(agent, webhook, reading.session_key, title)
        with locked(session):
            waits = bool(reading.session_key) and incidents.must_wait(agent, webhook, session)
            draft = Draft(reading.trigger, correlation_id=new_id())
            [event] = append(session, draft, actor=f"webhook:{webhook.name}")
            if waits:
                incidents.look_for_room(agent, webhook.name)
            else:
                queue_run_for(agent, session, event)
        old = _deliveries(agent, webhook).filter(received_at__lt=timezone.now() - KEPT_FOR)
        old.exclude(outcome=Outcome.WAITING).delete()
        return agent.deliveries.create(
            webhook=webhook.name,
            outcome=Outcome.WAITING if waits else Outcome.TAKEN,
            detail=" ".join(reading.remarks),
            session=session,
            seq=event.seq,
            key=key,
        )


def _note_refusal(agent: Agent, webhook: Webhook, cause: str) -> None:
    """Record a cause once a minute at most, since anyone can bring one about."""
    lately = _deliveries(agent, webhook).filter(
        outcome=Outcome.REFUSED, received_at__gt=timezone.now() - timedelta(minutes=1)
    )
    if not lately.filter(detail__startswith=cause[:40]).exists():
        _drop(agent, webhook, Outcome.REFUSED, cause)


def _drop(agent: Agent, webhook: Webhook, outcome: str, cause: str, **place: Any) -> Delivery:
    alike = _deliveries(agent, webhook).filter(outcome=outcome).order_by("-pk")
    alike.filter(pk__in=list(alike.values_list("pk", flat=True)[KEPT_DROPPED - 1 :])).delete()
    detail = mask_text(cause)[:300].replace("\0", "")
    return agent.deliveries.create(webhook=webhook.name, outcome=outcome, detail=detail, **place)


def _deliveries(agent: Agent, webhook: Webhook) -> QuerySet[Delivery]:
    return agent.deliveries.filter(webhook=webhook.name)
