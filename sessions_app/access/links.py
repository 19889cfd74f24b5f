"""Absolute links to the console, for terminals and notifications."""

from django.conf import settings
from django.urls import reverse

from sessions_app.access.tokens import new_sign_in_secret
from sessions_app.errors import Conflict
from sessions_app.log.audit import audit
from sessions_app.models import User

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
