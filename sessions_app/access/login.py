"""Signing in and out, throttled by address and audited."""

import math
from datetime import timedelta

from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from sessions_app.access.addresses import client_address, network_of
from sessions_app.access.policy import Principal, principal_of
from sessions_app.access.tokens import redeem_sign_in_secret
from sessions_app.errors import Forbidden, TooOften
from sessions_app.log.append import CONSOLE
from sessions_app.log.audit import audit
from sessions_app.models import SignInFailures

MAX_FAILURES = 10
PERIOD_MINUTES = 5
MAX_AUDITED_NETWORKS = 5
"""In one period. The audit log is for ever, so strangers must not be able to fill it."""

_PERIOD = timedelta(minutes=PERIOD_MINUTES)


def sign_in(request: HttpRequest, secret: str) -> None:
    """Spend the link and sign its user in, or do neither."""
    address = client_address(request)
    network = network_of(address)
    # A first look needs no lock, so a flood from one address holds up no writer.
    _check(SignInFailures.objects.filter(network=network).first())

    with transaction.atomic():
        SignInFailures.objects.filter(since__lte=timezone.now() - _PERIOD).delete()
        failures, _ = SignInFailures.objects.select_for_update().get_or_create(network=network)
        _check(failures)
        if user := redeem_sign_in_secret(secret):
            auth.login(request, user)
            request.session.save()
            if not failures.count:
                failures.delete()
            audit(Principal.of(user).actor, "sign_in.succeeded", address or network)
            return
        _count(failures)
    raise Forbidden("That link has been used already, or has expired.", code="link_expired")


def sign_out(request: HttpRequest) -> None:
    actor = principal_of(request).actor
    with transaction.atomic():
        auth.logout(request)
        audit(actor, "sign_in.ended", client_address(request) or "")


def _check(failures: SignInFailures | None) -> None:
    if failures and failures.count >= MAX_FAILURES:
        left = (failures.since + _PERIOD - timezone.now()).total_seconds()
        if left > 0:
            raise TooOften(
                "Too many sign-ins from your address have failed.",
                math.ceil(left),
                code="too_many_sign_ins",
            )


def _count(failures: SignInFailures) -> None:
    failures.count += 1
    if failures.count == 1:
        audited = SignInFailures.objects.filter(audited=True).count()
        failures.audited = audited < MAX_AUDITED_NETWORKS
    failures.save()
    if failures.audited and failures.count == 1:
        audit(CONSOLE, "sign_in.failed", failures.network)
    elif failures.audited and failures.count == MAX_FAILURES:
        audit(CONSOLE, "sign_in.throttled", failures.network, failures=failures.count)
