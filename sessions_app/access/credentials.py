"""API tokens and one-time sign-in links."""

import re
import secrets
from datetime import timedelta
from hashlib import sha256

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from sessions_app.errors import Conflict, Invalid, NotFound
from sessions_app.models import Role, SignInLink, Token, User

OWNER = "owner"
LINK_LIFETIME = timedelta(hours=24)


def ensure_owner() -> User:
    """The first user. Like every user it has no password: it signs in by link."""
    first = User.objects.order_by("pk").first()
    return first or User.objects.create_superuser(OWNER, role=Role.ADMIN)


def add_user(name: str, role: Role) -> User:
    _check_name(name)
    is_admin = role == Role.ADMIN
    try:
        with transaction.atomic():
            return User.objects.create_user(
                name, role=role, is_staff=is_admin, is_superuser=is_admin
            )
    except IntegrityError:
        raise Conflict(f"There is a user {name} already. `harness login` gives a link.") from None


def new_sign_in_secret(user: User) -> str:
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lte=timezone.now()).delete()
    SignInLink.objects.create(
        user=user, secret_hash=_hash(secret), expires_at=timezone.now() + LINK_LIFETIME
    )
    return secret


def redeem_sign_in_secret(secret: str) -> User | None:
    live = SignInLink.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    link = live.filter(secret_hash=_hash(secret)).select_related("user").first()
    # Of two requests that race for one link, only one deletes it.
    return link.user if link and link.delete()[0] else None


def create_token(name: str, role: Role, agent: str = "") -> str:
    """Return the token itself, which is not stored and cannot be shown again."""
    for label in (name, agent or name):
        _check_name(label)
    secret = f"hc_{secrets.token_urlsafe(32)}"
    try:
        with transaction.atomic():
            Token.objects.create(name=name, role=role, agent=agent, secret_hash=_hash(secret))
    except IntegrityError:
        raise Conflict(f"There is a token named {name} already. Revoke it first.") from None
    return secret


def revoke_token(name: str) -> None:
    if not Token.objects.filter(name=name, revoked_at=None).update(revoked_at=timezone.now()):
        raise NotFound(f"There is no token named {name!r} to revoke.")


def live_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None)


def find_token(secret: str) -> Token | None:
    return live_tokens().filter(secret_hash=_hash(secret)).first()


def _check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise Invalid(f"{name[:64]!r} must have 1 to 64 letters, digits or . _ - @ characters.")


def _hash(secret: str) -> str:
    # These secrets are 256 random bits, so a slow hash would add nothing.
    return sha256(secret.encode(errors="replace")).hexdigest()
