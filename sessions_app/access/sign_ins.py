"""The browsers in which a person is signed in: recording, listing and ending them."""

from datetime import timedelta
from enum import StrEnum

from allauth.usersessions.models import UserSession
from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.models import Session as StoredSignIn
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from sessions_app.access.addresses import client_address
from sessions_app.access.links import cancel_phone_link
from sessions_app.errors import NotFound
from sessions_app.log.audit import audit
from sessions_app.models import User

FRESH_MINUTES = 15
_NO_ADDRESS = "0.0.0.0"
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Safari": "Safari"}
_SYSTEMS = ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux")
"""In both, the first match counts, because each also names some of the later ones."""


class Method(StrEnum):
    LINK = "link"
    QR_CODE = "QR code"
    PASSWORD = "password"
    PASSKEY = "passkey"
    SSO = "single sign-on"


def record_sign_in(request: HttpRequest, user: User, method: Method) -> None:
    UserSession.objects.purge_and_list(user)
    browser = request.headers.get("User-Agent", "")
    UserSession.objects.update_or_create(
        session_key=request.session.session_key,
        defaults={
            "user": user,
            "created_at": timezone.now(),
            "ip": str(client_address(request) or _NO_ADDRESS),
            "user_agent": _describe(browser),
            "data": {"method": method.value},
        },
    )


def is_fresh(request: HttpRequest) -> bool:
    """Whether this browser has just signed in. A QR code proves no more than the cookie did."""
    since = timezone.now() - timedelta(minutes=FRESH_MINUTES)
    recent = UserSession.objects.filter(created_at__gt=since)
    this = recent.filter(session_key=request.session.session_key).first()
    return this is not None and this.data.get("method") not in (None, Method.QR_CODE)


def keep_signed_in(request: HttpRequest, user: User) -> None:
    """Exempt this browser from the sign-out that a new password causes."""
    this = UserSession.objects.filter(session_key=request.session.session_key)
    auth.update_session_auth_hash(request, user)
    request.session.save()
    this.update(session_key=request.session.session_key)


def sign_ins_of(user: User) -> list[UserSession]:
    """List the browsers in which the person is signed in, newest first."""
    _record_the_unrecorded(user)
    live = UserSession.objects.purge_and_list(user)
    return sorted(live, key=lambda each: each.created_at, reverse=True)


def address_of(sign_in: UserSession) -> str:
    return "" if sign_in.ip == _NO_ADDRESS else str(sign_in.ip)


def end_sign_ins(user: User, only: int | None = None, *, sparing: str = "", actor: str) -> None:
    """End all of the person's sign-ins, or `only` one, but not that of the cookie `sparing`."""
    chosen = [
        each
        for each in sign_ins_of(user)
        if only in (None, each.pk) and each.session_key != sparing
    ]
    if only is not None and not chosen:
        raise NotFound("That browser is signed out already.")
    with transaction.atomic():
        cancel_phone_link(user)  # One of them may have made it.
        for each in chosen:
            each.end()
        if chosen:
            addresses = sorted({address_of(each) for each in chosen} - {""})
            audit(actor, "sign_in.revoked", user, browsers=len(chosen), addresses=addresses)


def _record_the_unrecorded(user: User) -> None:
    """Record the person's sign-ins from an earlier release, of which only the cookie is known."""
    live = StoredSignIn.objects.filter(expire_date__gt=timezone.now())
    for stored in live.exclude(pk__in=UserSession.objects.values("session_key")):
        if stored.get_decoded().get(auth.SESSION_KEY) == str(user.pk):
            began = stored.expire_date - timedelta(seconds=settings.SESSION_COOKIE_AGE)
            UserSession.objects.get_or_create(
                session_key=stored.pk,
                defaults={"user": user, "ip": _NO_ADDRESS, "created_at": began},
            )


def _describe(user_agent: str) -> str:
    """Name a browser as a person would, as in "Safari on iPhone"."""
    browser = next((name for mark, name in _BROWSERS.items() if mark in user_agent), "")
    system = next((name for name in _SYSTEMS if name in user_agent), "")
    return " on ".join(filter(None, (browser, system)))
