"""Absolute links to the console, and the one-time links that sign a person in."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse

from sessions_app.access.tokens import live_links, new_sign_in_secret
from sessions_app.errors import Conflict, NotFound
from sessions_app.log.audit import audit
from sessions_app.models import SignInLink, User

PHONE_LINK_MINUTES = 5
ADDRESS_FILE = "address"
"""In the data folder: where the server last listened, for commands that run beside it."""


def absolute(path: str) -> str:
    address = settings.HARNESS_HOME / ADDRESS_FILE
    listening = address.read_text().strip() if address.exists() else "http://127.0.0.1:8000"
    return (settings.HARNESS_PUBLIC_URL or listening) + path


def sign_in_link(user: User) -> str:
    return absolute(reverse("redeem-link", args=[new_sign_in_secret(user)]))


def make_link_for(user: User, *, actor: str) -> str:
    """A further sign-in link, which someone has asked for. Whoever holds it can act as `user`."""
    if not user.is_active:
        raise Conflict(f"{user} is not active, and so cannot sign in.", code="user_inactive")
    audit(actor, "user.link_made", user)
    return sign_in_link(user)


def make_phone_link(user: User, sign_in_ends_at: datetime | None, *, actor: str) -> str:
    """Make a short-lived link for the person's own phone. It replaces any earlier one."""
    lifetime = timedelta(minutes=PHONE_LINK_MINUTES)
    with transaction.atomic():
        cancel_phone_link(user)
        secret = new_sign_in_secret(user, lifetime, for_phone=True, sign_in_ends_at=sign_in_ends_at)
        audit(actor, "user.link_made", user, shown_as="QR code")
    return absolute(reverse("redeem-link", args=[secret]))


def cancel_phone_link(user: User) -> None:
    SignInLink.objects.filter(user=user, for_phone=True).delete()


def unused_links(user: User) -> QuerySet[SignInLink]:
    return live_links().filter(user=user).order_by("-pk")


def cancel_link(user: User, link_id: int, *, actor: str) -> None:
    with transaction.atomic():
        if not unused_links(user).filter(pk=link_id).delete()[0]:
            raise NotFound("That link has been used or cancelled already, or has expired.")
        audit(actor, "user.link_cancelled", user)
