"""Adding and removing passkeys, and signing in with one.

allauth's WebAuthn modules are imported on first use, since they would slow every start.
"""

from typing import Any

from allauth.mfa.models import Authenticator
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from sessions_app.access.login import admit, attempt, prepare_challenge
from sessions_app.access.passwords import confirm_identity
from sessions_app.access.policy import principal_of
from sessions_app.access.sign_ins import Method
from sessions_app.access.sso import is_managed
from sessions_app.errors import Conflict, Forbidden, Invalid, NotFound
from sessions_app.log.audit import audit
from sessions_app.models import User

MAX_PASSKEYS = 20
_CONFIRMED = "passkey.confirmed"


def passkeys_of(user: User) -> QuerySet[Authenticator]:
    return Authenticator.objects.filter(user=user, type=Authenticator.Type.WEBAUTHN).order_by("pk")


def begin_adding(request: HttpRequest, user: User, password: str) -> dict[str, Any]:
    """Return the options with which the browser makes a passkey."""
    from allauth.mfa.webauthn.internal import auth

    confirm_identity(request, user, password)
    if passkeys_of(user).count() >= MAX_PASSKEYS:
        raise Conflict(
            f"You may have {MAX_PASSKEYS} passkeys. Remove one first.", code="too_many_passkeys"
        )
    options: dict[str, Any] = auth.begin_registration(user, passwordless=True)
    request.session[_CONFIRMED] = auth.get_state()
    return options


def add_passkey(request: HttpRequest, user: User, name: str, credential: str) -> None:
    from allauth.mfa.webauthn.forms import AddWebAuthnForm
    from allauth.mfa.webauthn.internal import auth

    # allauth keeps a sign-in's challenge in the same place, and anyone can ask for one of those.
    is_confirmed = request.session.pop(_CONFIRMED, False) == auth.get_state()
    form = AddWebAuthnForm({"credential": credential, "passwordless": True}, user=user)
    if not (is_confirmed and form.is_valid()):
        raise Invalid("That passkey could not be checked. Try again.", code="passkey_refused")
    with transaction.atomic():
        auth.WebAuthn.add(user, name, form.cleaned_data["credential"])
        audit(principal_of(request).actor, "user.passkey_added", user, name=name)


def remove_passkey(user: User, passkey_id: int, *, actor: str) -> None:
    with transaction.atomic():
        if (passkey := passkeys_of(user).filter(pk=passkey_id).first()) is None:
            raise NotFound("That passkey has been removed already.")
        passkey.delete()
        audit(actor, "user.passkey_removed", user, name=passkey.data["name"])


def begin_signing_in(request: HttpRequest) -> dict[str, Any]:
    """Return the challenge that the browser signs with a passkey."""
    from allauth.mfa.webauthn.internal import auth

    prepare_challenge(request)
    options: dict[str, Any] = auth.begin_authentication()
    return options


def sign_in_with_passkey(request: HttpRequest, credential: str) -> None:
    from allauth.mfa.webauthn.forms import LoginWebAuthnForm

    with attempt(request, Method.PASSKEY):
        form = LoginWebAuthnForm({"credential": credential})
        if not form.is_valid() or is_managed(form.cleaned_data["credential"].user):
            raise Forbidden(
                "That passkey is not known here, or took too long. It may have been removed.",
                code="passkey_refused",
            )
        passkey = form.cleaned_data["credential"]
        passkey.record_usage()
        admit(request, passkey.user, Method.PASSKEY)
