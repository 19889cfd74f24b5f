"""Registers the console's own secrets with the masker, whichever process was given them.

No entry point has to ask for this. `append` checks as it locks a session, and masks again if it
was behind. For text that is masked elsewhere, a refresh is part of what no work can start
without: `Principal.of` for a request, `claim` for a run or a job, and `ConsoleCommand`.
"""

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

AUDITED_AT = f"SELECT last_timestamp FROM session WHERE name = '{AUDIT_LOG}'"
"""Every change of settings is audited, so while this query's answer stays put nothing is new."""

_SECRET_NAME = re.compile(r"auth|key|token|secret|passw|signature|cookie|credential", re.IGNORECASE)
_SECRET_SETTING = re.compile(r"(?:HARNESS|AWS)_\w*(?:KEY|SECRET|TOKEN|PASSWORD)")

_sources: list[Source] = []
_read_at: object = object()


def source(function: Source) -> Source:
    """Register a function that registers the secrets in some stored settings."""
    _sources.append(function)
    return function


def refresh() -> None:
    """Register the secrets that were stored since the last look. Usually one indexed read."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT ({AUDITED_AT})")
        refresh_to(cursor.fetchone()[0])


def refresh_to(audited_at: int | None) -> None:
    """Do what `refresh` does, for a caller that has read `AUDITED_AT` in its own query."""
    global _read_at
    if audited_at != _read_at:
        for function in _sources:
            function()
        _read_at = audited_at


def register_process_secrets() -> None:
    """Register the secrets in the settings and the environment, which need no database."""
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
    """Register a URL's password, and the values in its query that have a secret's name."""
    with suppress(ValueError):
        parts = urlsplit(url)
        register_secret(unquote(parts.password or ""))
        register_from_fields(dict(parse_qsl(parts.query)))


def register_from_fields(fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        if isinstance(value, str) and (secret := secret_in(name, value)):
            register_secret(value[secret.start :])


def register_credential_headers(given: Mapping[str, str]) -> None:
    """Register those of a server's headers or variables that are named as credentials."""
    for name, value in given.items():
        if _SECRET_NAME.search(name):
            register_secret(re.sub(r"(?i)^\s*(?:bearer|basic|token) ", "", value))
