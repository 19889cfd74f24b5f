"""Signing in and out. Every way in is throttled by `attempt`, and audited by it or by `admit`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.contrib import auth
from django.db import transaction
from django.db.models import F
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from sessions_app.access.addresses import client_address, network_of
from sessions_app.access.policy import Principal, principal_of
from sessions_app.access.sign_ins import Method, record_sign_in
from sessions_app.access.tokens import find_link, redeem_sign_in_secret
from sessions_app.errors import Forbidden, TooOften
from sessions_app.log.append import CONSOLE
from sessions_app.log.audit import audit
from sessions_app.models import SignInFailures, User

MAX_FAILURES = 10
MAX_FAILURES_FOR_A_NAME = 30
"""More than one address may cause, so that one stranger cannot lock a person out."""
PERIOD_MINUTES = 5
MAX_AUDITED_NETWORKS = 5
"""In one period. The audit log is for ever, so strangers must not be able to fill it."""
CHALLENGE_MINUTES = 15

_PERIOD = timedelta(minutes=PERIOD_MINUTES)
_NAME = "name:"


def sign_in(request: HttpRequest, secret: str) -> None:
    """Spend the link and sign its user in, or do neither."""
    with attempt(request, Method.LINK), transaction.atomic():
        link = find_link(secret)
        if not (link and redeem_sign_in_secret(secret)):
            raise Forbidden(
                "That link has been used or cancelled already, or has expired.", code="link_expired"
            )
        method = Method.QR_CODE if link.for_phone else Method.LINK
        admit(request, link.user, method, until=link.sign_in_ends_at)


def admit(request: HttpRequest, user: User, method: Method, until: datetime | None = None) -> None:
    """Sign in a person who has proved who they are, in place of anyone who was signed in."""
    if not user.is_active:
        raise Forbidden(f"The access of {user} has been ended. Ask an admin.", code="user_inactive")
    address = client_address(request) or network_of(None)
    replaced = request.user.is_authenticated and request.user != user and principal_of(request)
    with transaction.atomic():
        auth.login(request, user)
        request.session.set_expiry(until)
        request.session.save()
        record_sign_in(request, user, method)
        if replaced:
            audit(replaced.actor, "sign_in.ended", address)
        audit(Principal.of(user).actor, "sign_in.succeeded", address, method=method.value)


def sign_out(request: HttpRequest) -> None:
    actor = principal_of(request).actor
    with transaction.atomic():
        auth.logout(request)
        audit(actor, "sign_in.ended", client_address(request) or "")


def prepare_challenge(request: HttpRequest) -> None:
    """Let a stranger's cookie hold a challenge, for a short time only so that none pile up."""
    _check(SignInFailures.objects.filter(network=network_of(client_address(request))).first())
    if not request.user.is_authenticated:
        request.session.clear_expired()
        request.session.set_expiry(CHALLENGE_MINUTES * 60)


@contextmanager
def attempt(
    request: HttpRequest, method: Method, name: str = "", user: User | None = None
) -> Iterator[None]:
    """Throttle the block, which fails by raising `Forbidden`. `name` is also counted, if given.

    It is counted beforehand and forgiven afterwards, so that guesses sent at once are all counted
    though no lock is held while a password is hashed or a provider is asked.
    """
    keys = [network_of(client_address(request))]
    if name:  # Hashed, because people type their password there by mistake.
        keys.append(_NAME + salted_hmac("sign-in", name.casefold()).hexdigest())
    counted = _count(keys)
    try:
        yield
    except Forbidden as refusal:
        _audit_failure(counted, method=method.value, cause=refusal.code, user=str(user or ""))
        raise
    except Exception:
        _forgive(counted)
        raise
    _forgive(counted)


def _count(keys: list[str]) -> list[SignInFailures]:
    # A first look needs no lock, so a flood from one address holds up no writer.
    for failures in SignInFailures.objects.filter(network__in=keys):
        _check(failures)
    SignInFailures.objects.filter(since__lte=timezone.now() - _PERIOD).delete()
    with transaction.atomic():
        locked = SignInFailures.objects.select_for_update()
        counted = [locked.get_or_create(network=key)[0] for key in keys]
        for failures in counted:
            _check(failures)
            failures.count += 1
            failures.save()
    return counted


def _forgive(counted: list[SignInFailures]) -> None:
    for failures in counted:
        row = SignInFailures.objects.filter(pk=failures.pk)
        row.update(count=F("count") - 1)
        row.filter(count=0).delete()


def _limit(failures: SignInFailures) -> int:
    return MAX_FAILURES_FOR_A_NAME if failures.network.startswith(_NAME) else MAX_FAILURES


def _check(failures: SignInFailures | None) -> None:
    if failures and failures.count >= _limit(failures):
        left = (failures.since + _PERIOD - timezone.now()).total_seconds()
        whose = "with that name" if failures.network.startswith(_NAME) else "from your address"
        if left > 0:
            raise TooOften(
                f"Too many sign-ins {whose} have failed.", math.ceil(left), code="too_many_sign_ins"
            )


def _audit_failure(counted: list[SignInFailures], **details: str) -> None:
    """Audit an address's first failure in a period, and the one that throttles it or a person."""
    address, *names = counted
    row = SignInFailures.objects.filter(pk=address.pk)
    with transaction.atomic():
        has_room = SignInFailures.objects.filter(audited=True).count() < MAX_AUDITED_NETWORKS
        if has_room and row.filter(audited=False).update(audited=True):
            audit(CONSOLE, "sign_in.failed", address.network, **details)
        if address.count == MAX_FAILURES and row.filter(audited=True).exists():
            audit(CONSOLE, "sign_in.throttled", address.network, failures=address.count)
        if details["user"] and any(name.count == MAX_FAILURES_FOR_A_NAME for name in names):
            audit(CONSOLE, "sign_in.throttled", details["user"], failures=MAX_FAILURES_FOR_A_NAME)
