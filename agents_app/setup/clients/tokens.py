"""Tokens for an external agent's clients, and finding the conversation that one began."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import DatabaseError, connection
from django.utils import timezone

from agents_app.models import Agent
from sessions_app.access.tokens import create_token, revoke_token
from sessions_app.errors import NotFound
from sessions_app.models import EventRow, Role, Session, Token

LEASE_SECONDS = 60
RENEW_AFTER_SECONDS = 10
ABANDONED_AFTER = timedelta(days=1)
"""Until then its wrapper may only be suspended, and will renew it on waking."""
_LEASED = r"^wrap\.[0-9a-f]{12}$"


def new_client_token(agent: Agent, *, actor: str) -> tuple[str, str]:
    """Make a lasting token that reaches only this agent. Return its name and its secret."""
    name = f"{agent.name[:50].lstrip('-')}.client-{secrets.token_hex(3)}"
    return name, create_token(name, Role.AGENT, agent.name, actor=actor)


@dataclass
class LeasedToken:
    """A token that expires soon after its holder stops renewing it."""

    name: str
    secret: str
    renewed_at: float

    def renew_if_due(self) -> None:
        # By the wall clock, since the monotonic one stands still while a laptop sleeps.
        if abs(time.time() - self.renewed_at) < RENEW_AFTER_SECONDS:
            return
        try:
            expiry = timezone.now() + timedelta(seconds=LEASE_SECONDS)
            Token.objects.filter(name=self.name, revoked_at=None).update(expires_at=expiry)
            self.renewed_at = time.time()
        except DatabaseError:
            connection.close()  # The next try connects afresh.


@contextmanager
def leased_token(agent: Agent, *, actor: str) -> Iterator[LeasedToken]:
    """Lend a token for this agent, and revoke it at the end, with any that others abandoned."""
    expired = Token.objects.filter(revoked_at=None, expires_at__lt=timezone.now() - ABANDONED_AFTER)
    for abandoned in list(expired.filter(name__regex=_LEASED)):
        _revoke(abandoned.name, actor)
    name = f"wrap.{secrets.token_hex(6)}"
    secret = create_token(name, Role.AGENT, agent.name, expires=f"{LEASE_SECONDS}s", actor=actor)
    try:
        yield LeasedToken(name, secret, time.time())
    finally:
        _revoke(name, actor)


def first_conversation(agent: Agent, since: int, token: str = "") -> Session | None:
    """Find the session of the agent's first request after `since`, a time in nanoseconds.

    With a token's name, only its requests count.
    """
    requests = EventRow.objects.filter(
        event_type="GATEWAY_REQUEST", timestamp__gte=since, session__agent=agent.name
    )
    if token:
        requests = requests.filter(actor=f"token:{token}")
    first = requests.order_by("timestamp").values_list("session", flat=True).first()
    return Session.objects.get(pk=first) if first else None


def _revoke(name: str, actor: str) -> None:
    with suppress(NotFound):  # An admin was quicker.
        revoke_token(name, actor=actor)
