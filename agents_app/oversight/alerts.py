"""Alerts. While one is open, raising it again only counts."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from agents_app.events import AlertAcknowledged, AlertRaised, Severity
from agents_app.models import Agent, Alert
from agents_app.oversight.channels.routing import channel_destination, channels_for
from agents_app.oversight.notifications import notify
from sessions_app.errors import Conflict, Invalid, Refusal
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.event import Draft, Event
from sessions_app.log.read import get_event
from sessions_app.log.token_count import clip
from sessions_app.models import Session

MAX_TEXT_CHARS = 4_000
NOTIFICATIONS_PER_HOUR = 10
"""Past this, an agent that rewords one alert in every run fills the inbox but pages nobody."""


def open_alerts() -> QuerySet[Alert]:
    rows = Alert.objects.filter(acknowledged_at=None).select_related("agent", "session")
    return rows.order_by("-last_raised_at")


def raise_alert(
    agent: Agent,
    session: Session,
    text: str,
    *,
    key: str,
    severity: Severity = "warning",
    cause: Event | None = None,
    actor: str = CONSOLE,
    agent_wide: bool = False,
) -> Alert:
    """Raise an alert. One in a fork notifies nobody, unless its cause is `agent_wide`."""

    def log() -> Event:
        body = AlertRaised(text=clip(text, MAX_TEXT_CHARS, " […] "), severity=severity)
        draft = Draft(body, cause=cause, run_id=cause.run_id if cause else None)
        return append(session, draft, actor=actor)[0]

    # An alert that grows more severe is news, although its key is the same.
    key, is_critical = f"{severity}:{key}", severity == "critical"
    return open_alert(agent, session, key, log, is_critical=is_critical, agent_wide=agent_wide)


def raise_console_alert(text: str, *, key: str, among: QuerySet[Agent] | None = None) -> None:
    """Raise an alert that is no one agent's, so that each on-call hears of it once.

    It goes to the first agent of each channel and `notify_env`, or to the very first if none
    has one.
    """
    first: dict[str | None, Agent] = {}
    for agent in (Agent.objects.all() if among is None else among).order_by("retired", "pk"):
        with suppress(Refusal):  # Its definition cannot be read.
            channels = map(channel_destination, channels_for(agent, "alert", "warning"))
            for place in [None] if agent.retired else [*channels, agent.definition.notify_env]:
                first.setdefault(place, agent)
    for agent in dict.fromkeys(
        [agent for place, agent in first.items() if place] or first.values()
    ):
        raise_alert(agent, agent.main_session, text, key=key)


def open_alert(
    agent: Agent,
    session: Session,
    key: str,
    log: Callable[[], Event],
    *,
    is_critical: bool = False,
    agent_wide: bool = False,
) -> Alert:
    """Count the open alert with this key, or open one on the event that `log` returns."""
    if stays_in_fork := bool(session.forked_from_id) and not agent_wide:
        key = f"{key}:fork:{session.pk}"
    digest = sha256(" ".join(key.casefold().split()).encode(errors="replace")).hexdigest()
    same = Alert.objects.filter(agent=agent, key=digest, acknowledged_at=None)
    with locked(session):
        while (alert := same.select_for_update().first()) is None:
            # If this fails, another of the agent's sessions has just opened the same alert.
            with suppress(IntegrityError), transaction.atomic():
                alert = Alert.objects.create(
                    agent=agent, session=session, seq=log().seq, key=digest
                )
                may_notify = is_critical or _opened_lately(agent) <= NOTIFICATIONS_PER_HOUR
                if may_notify and not stays_in_fork:
                    notify(agent, "alert", alert.pk)
                return alert

        now = timezone.now()
        days = (now - alert.created_at).days
        if days > (alert.last_raised_at - alert.created_at).days and not stays_in_fork:
            notify(agent, "alert", alert.pk)  # It is another day, and it is still happening.
        alert.count, alert.last_raised_at = alert.count + 1, now
        alert.save(update_fields=["count", "last_raised_at"])
        return alert


def _opened_lately(agent: Agent) -> int:
    lately = agent.alerts.filter(created_at__gt=timezone.now() - timedelta(hours=1))
    return lately.filter(session__forked_from=None).count()


def acknowledge(alert: Alert, *, actor: str, note: str = "") -> None:
    """Close the alert and tell the agent. Raising it again then opens a new one."""
    if len(note) > MAX_TEXT_CHARS:
        raise Invalid(f"A note may hold at most {MAX_TEXT_CHARS:,} characters.")
    if hasattr(alert, "finding"):
        raise Conflict(
            f"This alert is finding {alert.finding.pk}. Confirm or dismiss that, which closes it.",
            code="is_a_finding",
        )
    with locked(alert.session):
        if not open_alerts().filter(pk=alert.pk).update(acknowledged_at=timezone.now()):
            raise Conflict("That alert has been acknowledged already.", code="already_acknowledged")
        alert.refresh_from_db(fields=["count", "acknowledged_at"])
        event = event_of(alert)
        body = AlertAcknowledged(
            text=event.payload["text"], count=alert.count, comment=note.strip()
        )
        append(alert.session, Draft(body, cause=event), actor=actor)


def event_of(alert: Alert) -> Event:
    """An ALERT, a WARNING or a FINDING. Each has a `text`."""
    return get_event(alert.session, alert.seq)
