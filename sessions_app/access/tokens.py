"""API tokens and one-time sign-in links."""

import re
import secrets
from collections.abc import Collection
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from sessions_app.access.groups import check_name, group_names, groups_for, require_distinct
from sessions_app.db.prepared import prepared
from sessions_app.durations import seconds_in
from sessions_app.errors import Conflict, Invalid, NotFound
from sessions_app.log.append import CONSOLE
from sessions_app.log.audit import audit
from sessions_app.models import Role, SignInLink, Token, User

OWNER = "owner"
LINK_LIFETIME = timedelta(hours=24)
MAX_LIFETIME = timedelta(days=3650)
MAX_SCOPES = 100

_SCOPE = re.compile(r"(user|agent):(?=.)[^*]{0,128}\*?")


def ensure_owner() -> User:
    """The longest-serving admin, who is created if there is none."""
    first = User.objects.filter(role=Role.ADMIN, is_active=True).order_by("pk").first()
    return first or User.objects.create_user(OWNER, role=Role.ADMIN)


def new_sign_in_secret(user: User, lifetime: timedelta = LINK_LIFETIME, **terms: Any) -> str:
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lte=timezone.now()).delete()
    SignInLink.objects.create(
        user=user, secret_hash=_hash(secret), expires_at=timezone.now() + lifetime, **terms
    )
    return secret


def live_links() -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)


def find_link(secret: str) -> SignInLink | None:
    return live_links().filter(secret_hash=_hash(secret)).select_related("user").first()


def redeem_sign_in_secret(secret: str) -> User | None:
    link = find_link(secret)
    # Of two requests that race for one link, only one deletes it.
    return link.user if link and link.delete()[0] else None


def create_token(
    name: str,
    role: Role,
    agent: str = "",
    *,
    scopes: Collection[str] = (),
    groups: Collection[str] = (),
    expires: str = "",
    actor: str = CONSOLE,
) -> str:
    """Create a token and return its secret, which is not stored and cannot be shown again."""
    for label in (name, agent or name):
        check_name(label)
    if scopes and not (agent or role == Role.AGENT):
        raise Invalid("Only a token that is confined to an agent needs scopes: others reach all.")
    secret = f"hc_{secrets.token_urlsafe(32)}"
    terms: dict[str, Any] = {
        "role": str(role),
        "agent": agent,
        "scopes": checked_scopes(scopes),
        "expires_at": expiry_after(expires) if expires else None,
    }
    try:
        with transaction.atomic():
            token = Token.objects.create(name=name, secret_hash=_hash(secret), **terms)
            token.groups.set(groups_for(role, groups))
            terms["expires_at"] = token.expires_at and token.expires_at.isoformat()
            audit(actor, "token.created", name, groups=group_names(token), **terms)
            require_distinct(name, Token.objects.filter(revoked_at=None), "name")
    except IntegrityError:
        raise Conflict(
            f"There is a token named {name} already. Revoke it first.", code="name_taken"
        ) from None
    return secret


def revoke_token(name: str, *, actor: str = CONSOLE) -> None:
    check_name(name)
    with transaction.atomic():
        if not Token.objects.filter(name=name, revoked_at=None).update(revoked_at=timezone.now()):
            raise NotFound(f"There is no token named {name!r} to revoke.")
        audit(actor, "token.revoked", name)


def live_tokens(now: datetime | None = None) -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None).filter(
        Q(expires_at=None) | Q(expires_at__gt=now or timezone.now())
    )


def find_token(secret: str) -> Token | None:
    return next(iter(_live_with_hash(_hash(secret), timezone.now())), None)


@prepared
def _live_with_hash(secret_hash: str, now: datetime) -> QuerySet[Token]:
    return live_tokens(now).filter(secret_hash=secret_hash)


def expiry_after(duration: str) -> datetime:
    try:
        seconds = seconds_in(duration)
    except ValueError as error:
        raise Invalid(f"When does the token expire? {error}.") from None
    if not 1 <= seconds <= MAX_LIFETIME.total_seconds():
        raise Invalid(f"A token may last from a second to {MAX_LIFETIME.days:,} days, or for ever.")
    return timezone.now() + timedelta(seconds=seconds)


def checked_scopes(scopes: Collection[str]) -> list[str]:
    if len(scopes) > MAX_SCOPES:
        raise Invalid(f"A token may name at most {MAX_SCOPES} scopes. Try a prefix: user:acme-*")
    for scope in scopes:
        if not (_SCOPE.fullmatch(scope) and scope.isprintable()):
            raise Invalid(
                f"{scope[:140]!r} must be user:ID or agent:NAME. A final * stands for any ending."
            )
    return sorted(set(scopes))


def _hash(secret: str) -> str:
    # These secrets are 256 random bits, so a slow hash would add nothing.
    return sha256(secret.encode(errors="replace")).hexdigest()
