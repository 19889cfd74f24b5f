"""Reaches people who are not looking: on an agent's channels, and by a heartbeat's absence."""

from datetime import timedelta
from typing import Literal, NamedTuple

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from agents_app.definition.fields import spoken
from agents_app.definition.notify import Kind
from agents_app.events import ApprovalRequested, Severity
from agents_app.models import Agent, Alert, Approval, OutgoingText
from agents_app.oversight.call_view import view_of
from agents_app.oversight.channels import routing
from agents_app.oversight.channels.transport import Undelivered
from agents_app.oversight.visible_text import spelt_out
from sessions_app.access.links import absolute
from sessions_app.errors import Conflict
from sessions_app.llm.transport import client_options
from sessions_app.log.read import get_event
from sessions_app.log.token_count import clip
from sessions_app.masking.mask import mask_text
from sessions_app.models import Job, Session
from sessions_app.values import well_formed
from sessions_app.work import jobs

HEARTBEAT_INTERVAL = timedelta(minutes=1)
MAX_TEXT_CHARS = 30_000
RETRY_TEXTS_FOR = timedelta(days=1)


class _Message(NamedTuple):
    agent: Agent
    title: str
    body: str
    destinations: list[str]


def send_text(
    agent: Agent, kind: Kind, title: str, text: str, path: str, *, severity: Severity = "warning"
) -> int:
    """Queue a text for wherever the agent sends this kind, and return how many places that is.

    A link to `path`, a page of the console, follows the text. `severity` matters only to an alert.
    """
    destinations = routing.destinations_for(agent, kind, severity)
    if destinations:
        title, text = (well_formed(mask_text(each)).replace("\0", "") for each in (title, text))
        title = clip(" ".join(title.split()), 200, "…")
        body = f"{clip(text, MAX_TEXT_CHARS, ' […] ')}\n{absolute(path)}"
        with transaction.atomic():
            for to in destinations:
                row = OutgoingText.objects.create(
                    agent=agent, destination=to, title=title, body=body
                )
                jobs.enqueue("send-text", row.pk)
    return len(destinations)


@jobs.handler("send-text", reserved=True)
def _send_text(job: Job) -> None:
    if row := OutgoingText.objects.filter(pk=job.subject).first():
        if timezone.now() - row.created_at < RETRY_TEXTS_FOR:
            routing.send_to_destination(row.agent, row.destination, row.title, row.body)
        row.delete()


def notify(agent: Agent, about: Literal["alert", "approval", "reminder"], key: object) -> None:
    """Queue word of an alert or an approval, which is retried until a person has dealt with it."""
    definition = agent.definition
    kind: Kind = "alert" if about == "alert" else "approval"
    if routing.destinations_for(agent, kind, "critical"):
        jobs.enqueue("notify", f"{about} {key}")
    if about == "approval" and definition.escalate_to:
        due = timezone.now() + timedelta(seconds=definition.escalate_after)
        jobs.enqueue("notify", f"escalation {key}", at=due)


def send_test(agent: Agent) -> int:
    """Send a message to each of the agent's channels and addresses, and return how many."""
    defaults = routing.default_channels() if agent.definition.notify is None else []
    channels = dict.fromkeys([*defaults, *agent.definition.channels])
    everywhere = [*map(routing.channel_destination, channels), *routing.address_destinations(agent)]
    if not everywhere:
        raise Conflict(
            f"The agent {agent.name} has no channel, so it notifies nobody.", code="no_addresses"
        )
    body = f"Notifications work.\n{absolute(agent.main_session.get_absolute_url())}"
    failures = []
    for destination in everywhere:
        try:
            routing.send_to_destination(agent, destination, f"Test from {agent.name}", body)
        except Undelivered as failure:
            failures.append(f"{routing.in_words(destination)}: {failure}")
    if failures:
        sent = len(everywhere) - len(failures)
        raise Undelivered(f"Sent to {sent} of {len(everywhere)}. {' '.join(failures)}")
    return len(everywhere)


@jobs.handler("notify", reserved=True)
def _notify(job: Job) -> None:
    """Fan out to a job for each destination, so that a broken one is retried alone."""
    about, key, *destination = job.subject.split()
    message = _alert(int(key)) if about == "alert" else _approval(key, about)
    if message is None:
        return  # A person has dealt with it meanwhile.
    if not destination:
        for each in message.destinations:
            jobs.enqueue("notify", f"{job.subject} {each}")
    elif destination[0] in message.destinations:
        routing.send_to_destination(message.agent, destination[0], message.title, message.body)


def _alert(pk: int) -> _Message | None:
    alert = Alert.objects.filter(pk=pk, acknowledged_at=None).first()
    if alert is None:
        return None
    payload = get_event(alert.session, alert.seq).payload
    severity = payload.get("severity", "warning")
    return _Message(
        alert.agent,
        f"{severity.capitalize()} from {alert.agent.name}",
        f"{payload['text']}\n{_link(alert.session, alert.seq)}",
        routing.destinations_for(alert.agent, "alert", severity),
    )


def _approval(pk: str, about: str) -> _Message | None:
    approval = Approval.objects.filter(pk=pk, status=Approval.Status.PENDING).first()
    if approval is None:
        return None
    agent, definition = approval.agent, approval.agent.definition
    request = get_event(approval.session, approval.request_seq).as_a(ApprovalRequested)
    if approval.expires_at:
        title = f"{agent.name} asks to run {request.tool}"
        closing = f"Unanswered, it is denied at {approval.expires_at:%Y-%m-%d %H:%M} UTC."
    else:
        title = f"Did {request.tool} take effect for {agent.name}?"
        closing = "Its outcome is unknown, and it is not repeated until someone settles it."
    arguments = clip(view_of(request.arguments).summary, 500, " […] ")
    lines = [arguments, *request.reasons, closing, _link(approval.session, approval.request_seq)]

    if about == "escalation":
        title = f"Unanswered for {spoken(definition.escalate_after)}: {title}"
        to = [routing.channel_destination(definition.escalate_to)] if definition.escalate_to else []
    else:
        title = f"Reminder: {title}" if about == "reminder" else title
        to = routing.destinations_for(agent, "approval", "warning")
    return _Message(agent, title, spelt_out("\n".join(lines)), to)


def _link(session: Session, seq: int) -> str:
    return absolute(f"{session.get_absolute_url()}?at={seq}")


def keep_heartbeat() -> None:
    """Queue the heartbeat's ping.

    It is a job, so it stops if the scheduler, the database or the workers do.
    """
    if settings.HARNESS_HEARTBEAT_URL and not jobs.is_queued("heartbeat", ""):
        jobs.enqueue("heartbeat", "")


@jobs.handler("heartbeat", reserved=True)
def _ping(job: Job) -> None:
    import httpx2

    if url := settings.HARNESS_HEARTBEAT_URL:
        try:
            httpx2.get(url, timeout=10, **client_options(url)).raise_for_status()
        except httpx2.HTTPError as error:
            raise Undelivered(f"The heartbeat was not delivered: {error}") from None
        jobs.enqueue("heartbeat", "", at=timezone.now() + HEARTBEAT_INTERVAL)
