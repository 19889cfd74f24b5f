"""Single sign-on by OpenID Connect: checking a provider, going to it, and coming back.

Import this on first use, since its HTTP and JWT libraries would slow every start.
"""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, NoReturn

import requests
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialLogin
from allauth.socialaccount.providers.base import AuthError, AuthProcess
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from sessions_app.access import sso
from sessions_app.access.login import admit, attempt, prepare_challenge
from sessions_app.access.passwords import confirm_identity
from sessions_app.access.policy import principal_of
from sessions_app.access.sign_ins import Method, end_sign_ins
from sessions_app.access.users import add_user, change_user
from sessions_app.errors import Conflict, Forbidden, Invalid, Unavailable
from sessions_app.log.audit import audit
from sessions_app.masking import vault
from sessions_app.masking.mask import mask_text
from sessions_app.models import Role, SingleSignOn, User

logger = logging.getLogger(__name__)

ACTOR = "single sign-on"
SIGN_IN_HOURS = 24
"""Then the provider is asked again, so that someone who has left does not stay for long."""
_ENDPOINTS = ("issuer", "authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")


def save_settings(settings: sso.Settings, secret: str | None, *, actor: str) -> SingleSignOn:
    """Check that the provider answers, and store the settings. No `secret` keeps the stored one."""
    if not (settings.admins or settings.operators or settings.viewers):
        raise Invalid("Name at least one domain or group, or nobody could enter.")
    before = sso.current()
    if secret is None and before and before.encrypted_secret and before.issuer != settings.issuer:
        raise Invalid("Enter the client secret again, since the issuer has changed.")
    try:
        _discover(settings.issuer)
    except Unavailable as error:
        raise Invalid(str(error), code=error.code) from None

    values = settings.model_dump()
    if secret is not None:
        values["encrypted_secret"] = secret and vault.encrypt(secret)
    elif before:
        values["encrypted_secret"] = before.encrypted_secret
    with transaction.atomic():
        provider, _ = SingleSignOn.objects.update_or_create(pk=1, defaults=values)
        audit(actor, "sso.saved", settings.issuer, **settings.model_dump(exclude={"issuer"}))
    return provider


def begin(request: HttpRequest, next_url: str) -> str:
    """Return the provider's address at which the person signs in."""
    prepare_challenge(request)
    return str(Hooks().get_provider(request).redirect(request, AuthProcess.LOGIN, next_url).url)


def begin_connecting(request: HttpRequest, user: User, password: str) -> str:
    """Return the address at which a signed-in person shows which account there is theirs."""
    provider = Hooks().get_provider(request)
    confirm_identity(request, user, password)
    return str(provider.redirect(request, AuthProcess.CONNECT, reverse("account")).url)


def finish(request: HttpRequest) -> HttpResponse:
    """Take the provider's answer. allauth checks it, and then calls one of the `Hooks`."""
    client = _Client(request, sso.provider_id(sso.required()))
    with attempt(request, Method.SSO):
        response: HttpResponse = OAuth2CallbackView.adapter_view(client)(request)
    return response


class _Client(OpenIDConnectOAuth2Adapter):
    @property
    def openid_config(self) -> dict[str, Any]:
        if not hasattr(self, "_discovered"):
            self._discovered = _discover(sso.required().issuer)
        return self._discovered

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return request.build_absolute_uri(reverse("sso-callback"))


class _Provider(OpenIDConnectProvider):
    oauth2_adapter_class = _Client
    pkce_enabled_default = True


class Hooks(DefaultSocialAccountAdapter):
    def get_provider(self, request: HttpRequest, *args: Any, **options: Any) -> _Provider:
        stored = sso.required()
        app = SocialApp(
            provider=_Provider.id,
            provider_id=sso.provider_id(stored),
            name=stored.label,
            client_id=stored.client_id,
            secret=sso.client_secret(stored),
            settings={"scope": ["openid", "profile", "email", *stored.scopes]},
        )
        return _Provider(request, app=app)

    def on_authentication_error(
        self, request: HttpRequest, provider: _Provider, error: str = "", **more: Any
    ) -> NoReturn:
        if error == AuthError.CANCELLED:
            cause = "It was cancelled, or the provider refused it."
        elif failure := more.get("exception") or request.GET.get("error"):
            logger.warning("Single sign-on failed: %r", mask_text(str(failure))[:500])
            cause = "The provider's answer was not accepted. An admin should check the client."
        else:
            cause = "It took too long, or began in another browser. Try again."
        raise Forbidden(f"Signing in with {provider.name} failed. {cause}", code="sso_failed")

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> NoReturn:
        account, known = sociallogin.account, sociallogin.is_existing and sociallogin.user
        claims = _claims(account)
        role = sso.role_for(sso.required(), claims)
        if role is None:
            if known and known.from_sso:
                end_sign_ins(known, actor=ACTOR)
            raise Forbidden(
                f"{_name(claims)} is in no domain or group that may enter here. A domain counts "
                "only if the provider has verified the address. Ask an admin.",
                code="sso_not_allowed",
            )
        # The claims are read afresh each time, so only a name to show is kept.
        account.extra_data = {"name": _name(claims)}
        with transaction.atomic():
            if sociallogin.state["process"] == AuthProcess.CONNECT:
                _connect(request, account)
            else:
                user = _update(known, role) if known else _add(_name(claims), role)
                account.user = user
                account.save()
                admit(request, user, Method.SSO, timezone.now() + timedelta(hours=SIGN_IN_HOURS))
        raise ImmediateHttpResponse(redirect(sociallogin.state["next"]))


def _discover(issuer: str) -> dict[str, Any]:
    try:
        with Hooks().get_requests_session() as session:
            answer = session.get(issuer + sso.WELL_KNOWN)
            answer.raise_for_status()
            found = answer.json()
        if all(sso.is_protected(str(found[key])) for key in _ENDPOINTS):
            return dict(found)
        cause = "names an address that is not HTTPS"
    except requests.HTTPError:
        cause = f"answers HTTP {answer.status_code}"
    except (requests.JSONDecodeError, KeyError, TypeError):
        cause = "is not an OpenID configuration"
    except (requests.RequestException, ValueError):
        cause = "cannot be reached"
    raise Unavailable(f"{issuer}{sso.WELL_KNOWN} {cause}.", code="provider_unavailable")


def _claims(account: SocialAccount) -> dict[str, Any]:
    """Join the ID token's claims and the user info, since providers put groups in either."""
    token, info = account.extra_data.get("id_token", {}), account.extra_data["userinfo"]
    if str(token.get("sub")) != account.uid:
        raise Forbidden("The provider sent no ID token for this person.", code="sso_failed")
    if info.get("email", token.get("email")) != token.get("email"):
        token = token | {"email_verified": False}  # That vouched for another address.
    return dict(token | info)


def _name(claims: Mapping[str, Any]) -> str:
    """A name that a user can have. It is not an address unless the provider vouches for that."""
    unverified = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
    name = sso.verified_email(claims) or unverified.replace("@", "-")
    return re.sub(r"^\W|[^\w.@-]", "_", name)[:64]


def _add(name: str, role: Role) -> User:
    try:
        user = add_user(name, role, actor=ACTOR)
    except Conflict:
        raise Forbidden(
            f"There is a user {name} already. If that is you, sign in another way, and connect "
            "single sign-on under Your account.",
            code="name_taken",
        ) from None
    user.from_sso = True
    user.save()
    return user


def _update(user: User, role: Role) -> User:
    if user.from_sso and user.is_active and user.role != role:
        groups = () if role == Role.ADMIN else None
        with suppress(Conflict):  # The last admin stays one.
            change_user(user.username, role=role, groups=groups, actor=ACTOR)
        user.refresh_from_db()
    return user


def _connect(request: HttpRequest, account: SocialAccount) -> None:
    user = request.user
    if not isinstance(user, User):
        raise Forbidden("You were signed out meanwhile.", code="not_signed_in")
    if account.pk and account.user != user:
        raise Conflict(f"That account signs in {account.user} already.", code="sso_in_use")
    SocialAccount.objects.filter(user=user).exclude(pk=account.pk).delete()
    account.user = user
    account.save()
    audit(principal_of(request).actor, "user.sso_connected", user, to=account.extra_data["name"])
