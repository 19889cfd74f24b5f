"""The settings of single sign-on, and the role that they give a person. `openid` signs them in."""

import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Any
from urllib.parse import urlsplit

from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sessions_app.errors import Conflict, NotFound
from sessions_app.log.audit import audit
from sessions_app.masking import known_secrets, vault
from sessions_app.masking.mask import register_secret
from sessions_app.models import Role, SingleSignOn, User

MAX_ENTRIES = 100
WELL_KNOWN = "/.well-known/openid-configuration"


def is_protected(url: str) -> bool:
    """Whether what is sent there is safe on its way: by HTTPS, or on this machine."""
    parts = urlsplit(url)
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and is_local)
    )


def _issuer(url: str) -> str:
    if not is_protected(url) or re.search(r"[@?#\s]", url):
        raise ValueError("It must look like https://accounts.example.com")
    return url.removesuffix(WELL_KNOWN).rstrip("/")


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("It may not hold control characters")
    return text


def _entry(entry: str) -> str:
    if entry.startswith("@") and not re.fullmatch(r"@[\w-]+(\.[\w-]+)*", entry):
        raise ValueError(f"{entry} must be one whole domain, such as @example.com")
    return entry


Text = Annotated[str, Field(min_length=1), AfterValidator(_printable)]
Entries = Annotated[
    list[Annotated[Text, Field(max_length=200), AfterValidator(_entry)]],
    Field(max_length=MAX_ENTRIES, description="Each is an `@domain` or a provider's group."),
]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", str_strip_whitespace=True, from_attributes=True, title="SingleSignOn"
    )

    label: Text = Field("single sign-on", max_length=40)
    issuer: Annotated[Text, Field(max_length=500), AfterValidator(_issuer)]
    client_id: Text = Field(max_length=500)
    scopes: list[Annotated[Text, Field(max_length=200)]] = Field([], max_length=MAX_ENTRIES)
    groups_claim: Text = Field("groups", max_length=200)
    admins: Entries = []
    operators: Entries = []
    viewers: Entries = []


def current() -> SingleSignOn | None:
    return SingleSignOn.objects.first()


def required() -> SingleSignOn:
    if provider := current():
        return provider
    raise NotFound("Single sign-on is not set up.")


def client_secret(provider: SingleSignOn) -> str:
    try:
        return provider.encrypted_secret and vault.decrypt(provider.encrypted_secret)
    except vault.SecretMissing:
        raise vault.SecretMissing(
            "The client secret of single sign-on was encrypted under another secret key. An admin "
            "must enter it again."
        ) from None


def remove(*, actor: str) -> None:
    """Turn single sign-on off. Its people stay, and are known again if the same issuer returns."""
    with transaction.atomic():
        provider = required()
        provider.delete()
        audit(actor, "sso.removed", provider.issuer)


def role_for(provider: SingleSignOn, claims: Mapping[str, Any]) -> Role | None:
    """The highest role that a person's verified domain or groups give, or None if none does."""
    groups = claims.get(provider.groups_claim)
    groups = groups if isinstance(groups, list) else [groups]
    domain = "@" + verified_email(claims).rpartition("@")[2]

    def matches(entry: str) -> bool:
        return entry.lower() == domain if entry.startswith("@") else entry in groups

    granted = {
        Role.ADMIN: provider.admins,
        Role.OPERATOR: provider.operators,
        Role.VIEWER: provider.viewers,
    }
    return next((role for role, entries in granted.items() if any(map(matches, entries))), None)


def verified_email(claims: Mapping[str, Any]) -> str:
    email = str(claims.get("email") or "").lower()
    return email if "@" in email and claims.get("email_verified") in (True, "true") else ""


def provider_id(provider: SingleSignOn) -> str:
    """Name the issuer for allauth, so that another issuer's subjects are other people."""
    return sha256(provider.issuer.encode()).hexdigest()


def identity_of(user: User) -> SocialAccount | None:
    provider = current()
    return provider and user.socialaccount_set.filter(provider=provider_id(provider)).first()  # type: ignore[attr-defined]


def disconnect(user: User, *, actor: str) -> None:
    require_unmanaged(user)
    with transaction.atomic():
        if not SocialAccount.objects.filter(user=user).delete()[0]:
            raise NotFound("Your account is not connected to single sign-on.")
        audit(actor, "user.sso_disconnected", user)


def is_managed(user: User) -> bool:
    """Whether the provider decides if this person may enter, and with what role."""
    return user.from_sso and identity_of(user) is not None


def require_unmanaged(user: User) -> None:
    if is_managed(user):
        raise Conflict(
            "Single sign-on decides whether you may enter, so you can have no other way in.",
            code="managed_by_sso",
        )


@known_secrets.source
def _register_secret() -> None:
    if provider := current():
        with suppress(vault.SecretMissing):
            register_secret(client_secret(provider))
