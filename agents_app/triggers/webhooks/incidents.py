"""Gives each value of a webhook's `session` its own session, and a run when there is room.

Room is taken under the lock of the agent's main session, so its deliveries take turns.
"""

from base64 import b32encode
from datetime import timedelta
from hashlib import sha256

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from agents_app.definition.webhooks import Webhook
from agents_app.models import Agent, Delivery, Run
from agents_app.runs.queue import active_run, latest_runs
from agents_app.triggers.watch import queue_run_for
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Unavailable
from sessions_app.log.append import locked
from sessions_app.log.read import get_event
from sessions_app.models import Job, Session
from sessions_app.work import jobs
from sessions_app.work.dispatch import URGENT

MAX_WAITING = 1_000
LOOK_EVERY = timedelta(seconds=30)
"""For room that no run's end made, as when a session is paused or the limit is raised."""


def session_for(agent: Agent, webhook: Webhook, key: str, title: str) -> Session:
    """Find or open the session. Its name has only a digest, since a name cannot be redacted."""
    digest = b32encode(sha256(key.encode()).digest()).decode().lower()[:12]
    return open_session(f"{agent.name}-{webhook.name}-{digest}", agent=agent.name, title=title)


def must_wait(agent: Agent, webhook: Webhook, session: Session) -> bool:
    """Tell whether a delivery to this session must wait for a run, behind any that wait now."""
    if active_run(session):
        return False
    waiting = _waiting(agent, webhook.name).count()
    if waiting >= MAX_WAITING:
        raise Unavailable(
            f"{MAX_WAITING:,} deliveries wait for a run already. Send this one again later.",
            code="too_many_waiting",
        )
    return bool(waiting) or not _has_room(agent, webhook)


def look_for_room(agent: Agent, name: str) -> None:
    jobs.enqueue("start-incidents", f"{agent.pk} {name}", at=timezone.now() + LOOK_EVERY)


def offer_room(agent: Agent) -> None:
    """Start what waits, now that one of the agent's runs is ending."""
    for webhook in agent.definition.webhooks:
        if webhook.session and _waiting(agent, webhook.name).exists():
            jobs.enqueue("start-incidents", f"{agent.pk} {webhook.name}")


@jobs.handler("start-incidents", queue=URGENT)
def _start_waiting(job: Job) -> None:
    pk, name = job.subject.split()
    agent = Agent.objects.get(pk=pk)
    webhook = agent.definition.webhook(name)  # One that has been removed limits nothing.
    oldest_first = _waiting(agent, name).select_related("session").order_by("pk")
    while True:
        with locked(agent.main_session):
            if (delivery := oldest_first.first()) is None:
                return
            assert delivery.session is not None
            if webhook and not active_run(delivery.session) and not _has_room(agent, webhook):
                look_for_room(agent, name)
                return
            _start(agent, delivery.session, oldest_first.filter(session=delivery.session))


def _start(agent: Agent, session: Session, deliveries: QuerySet[Delivery]) -> None:
    with locked(session):
        # A run that a person has started meanwhile reads what came before it.
        last = next(iter(latest_runs(session.pk)), None)
        unread = deliveries.filter(received_at__gte=last.created_at) if last else deliveries
        if agent.definition.can.be_run and not (agent.retired or session.expired):
            for delivery in unread:
                queue_run_for(agent, session, get_event(session, delivery.seq or 0))
        deliveries.update(outcome=Delivery.Outcome.TAKEN)


def _waiting(agent: Agent, name: str) -> QuerySet[Delivery]:
    return agent.deliveries.filter(webhook=name, outcome=Delivery.Outcome.WAITING)


def _has_room(agent: Agent, webhook: Webhook) -> bool:
    """A paused session takes no room, or a few that keep failing would shut out the rest."""
    delivered = agent.deliveries.filter(webhook=webhook.name, session=OuterRef("session"))
    runs = Run.objects.filter(Exists(delivered), agent=agent, finished_at=None)
    others = runs.filter(session__paused=False).exclude(session__name=agent.name)
    return others.count() < webhook.max_sessions
