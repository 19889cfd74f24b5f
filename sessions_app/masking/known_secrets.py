"""Tells the masker of the secrets that the console holds, whichever process was given them."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from django.conf import settings
from django.db import connection

from sessions_app.masking.by_name import secret_in
from sessions_app.masking.mask import register_secret
from sessions_app.models import AUDIT_LOG

Source = Callable[[], None]

_SECRET_NAME = re.compile(r"auth|key|token|secret|passw|signature|cookie|credential", re.IGNORECASE)
_SECRET_SETTING = re.compile(r"(?:HARNESS|AWS)_\w*(?:KEY|SECRET|TOKEN|PASSWORD)")

_sources: list[Source] = []
_read_at: object = object()


def source(function: Source) -> Source:
    """Register a function that holds the secrets of some stored settings."""
    _sources.append(function)
    return function


def refresh() -> None:
    """Call this before taking in text from outside. It costs one indexed read, as a rule.

    Every change of settings is audited, so while the audit log's head stays put nothing is new.
    """
    global _read_at
    with connection.cursor() as cursor:
        cursor.execute("SELECT last_timestamp FROM session WHERE name = %s", [AUDIT_LOG])
        head = cursor.fetchone()
    if head != _read_at:
        for function in _sources:
            function()
        _read_at = head


def register_process_secrets() -> None:
    """These need no database, so they are held from the start."""
    register_secret(settings.SECRET_KEY)
    register_secret(settings.HARNESS_HEARTBEAT_URL)
    register_secret(str(settings.DATABASES["default"].get("PASSWORD") or ""))
    for name, value in os.environ.items():
        if _SECRET_SETTING.fullmatch(name):
            register_secret(value)
        elif name.startswith("HARNESS_") and "://" in value:
            register_from_url(value)


def register_variable(name: str | None) -> None:
    register_secret(os.environ.get(name or "", ""))


def register_from_url(url: str) -> None:
    """Its password, and what its query gives a secret-looking name."""
    with suppress(ValueError):
        parts = urlsplit(url)
        register_secret(unquote(parts.password or ""))
        register_from_fields(dict(parse_qsl(parts.query)))


def register_from_fields(fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        if isinstance(value, str) and (secret := secret_in(name, value)):
            register_secret(value[secret.start :])


def register_credential_headers(given: Mapping[str, str]) -> None:
    """Of the headers or variables that a server is given, those that are named as credentials."""
    for name, value in given.items():
        if _SECRET_NAME.search(name):
            register_secret(re.sub(r"(?i)^\s*(?:bearer|basic|token) ", "", value))
