"""Reaches people who are not looking: through Apprise, and by the absence of a heartbeat."""

from datetime import timedelta
from typing import Literal

from django.conf import settings
from django.utils import timezone

from agents_app.definition.fields import split_addresses
from agents_app.events import ApprovalRequested
from agents_app.models import Agent, Alert, Approval
from agents_app.oversight.call_view import view_of
from agents_app.oversight.visible_text import spelt_out
from sessions_app.access.links import absolute
from sessions_app.errors import Conflict, Refusal
from sessions_app.llm.transport import client_options
from sessions_app.log.read import get_event
from sessions_app.log.token_count import clip
from sessions_app.masking import vault
from sessions_app.masking.mask import mask_text
from sessions_app.models import Job, Session
from sessions_app.work import jobs
from sessions_app.work.bulkheads import take_share

HEARTBEAT_INTERVAL = timedelta(minutes=1)


class Undelivered(Refusal):
    status = 502


def notify(agent: Agent, about: Literal["alert", "approval", "reminder"], key: object) -> None:
    if agent.definition.notify_env:
        jobs.enqueue("notify", f"{about} {key}")


def send_test(agent: Agent) -> int:
    """Send a message to each of the agent's addresses, and return how many there are."""
    addresses = _addresses(agent)
    link = absolute(agent.main_session.get_absolute_url())
    failures = []
    for number, address in enumerate(addresses, 1):
        try:
            _send(address, f"Test from {agent.name}", f"Notifications work.\n{link}")
        except Undelivered as failure:
            failures.append(f"Address {number}: {failure}")
    if failures:
        sent = len(addresses) - len(failures)
        raise Undelivered(f"Sent to {sent} of {len(addresses)}. {' '.join(failures)}")
    return len(addresses)


@jobs.handler("notify", reserved=True)
def _notify(job: Job) -> None:
    """Fan out to a job for each address, so that a broken one is retried alone."""
    about, key, *place = job.subject.split()
    message = _alert(int(key)) if about == "alert" else _approval(key, about == "reminder")
    if message is None:
        return  # A person has dealt with it meanwhile.
    agent, title, body = message
    addresses = _addresses(agent) if agent.definition.notify_env else []
    if not place:
        for index in range(len(addresses)):
            jobs.enqueue("notify", f"{job.subject} {index}")
    elif int(place[0]) < len(addresses):
        take_share(f"address {int(place[0]) + 1} of {agent.definition.notify_env}")
        _send(addresses[int(place[0])], title, body)


def _alert(pk: int) -> tuple[Agent, str, str] | None:
    alert = Alert.objects.filter(pk=pk, acknowledged_at=None).first()
    if alert is None:
        return None
    payload = get_event(alert.session, alert.seq).payload
    title = f"{payload.get('severity', 'warning').capitalize()} from {alert.agent.name}"
    return alert.agent, title, f"{payload['text']}\n{_link(alert.session, alert.seq)}"


def _approval(pk: str, is_reminder: bool) -> tuple[Agent, str, str] | None:
    approval = Approval.objects.filter(pk=pk, status=Approval.Status.PENDING).first()
    if approval is None:
        return None
    request = get_event(approval.session, approval.request_seq).as_a(ApprovalRequested)
    if approval.expires_at:
        title = f"{'Reminder: ' * is_reminder}{approval.agent.name} asks to run {request.tool}"
        closing = f"Unanswered, it is denied at {approval.expires_at:%Y-%m-%d %H:%M} UTC."
    else:
        title = f"Did {request.tool} take effect for {approval.agent.name}?"
        closing = "Its outcome is unknown, and it is not repeated until someone settles it."
    arguments = clip(view_of(request.arguments).summary, 500, " […] ")
    lines = [arguments, *request.reasons, closing, _link(approval.session, approval.request_seq)]
    return approval.agent, title, spelt_out("\n".join(lines))


def _link(session: Session, seq: int) -> str:
    return absolute(f"{session.get_absolute_url()}?at={seq}")


def _addresses(agent: Agent) -> list[str]:
    variable = agent.definition.notify_env
    if variable is None:
        raise Conflict(
            f"The agent {agent.name} has no notify_env, so it notifies nobody.", code="no_addresses"
        )
    return split_addresses(vault.from_environment(variable))


def _send(address: str, title: str, body: str) -> None:
    import apprise

    service = address.partition("://")[0][:20] if "://" in address else "unknown"
    sender = apprise.Apprise()
    if not sender.add(address):
        raise Undelivered(f"Apprise does not understand the {service} address.")
    # Cut from the middle, since the link comes last, and a service refuses or cuts what is longer.
    room = min(server.body_maxlen for server in sender) - len(title) - 10
    words, _, link = mask_text(body).rpartition("\n")
    body = f"{clip(words, room - len(link), ' […] ')}\n{link}"
    if not sender.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT):
        raise Undelivered(f"The {service} notification was not delivered.")


def keep_heartbeat() -> None:
    """The ping is a job, so it stops if the scheduler, the database or the workers do."""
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
