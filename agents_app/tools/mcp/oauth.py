"""Signs an agent in to an MCP server. The SDK runs the flow, and the database is its store."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import httpx2
from django.db import IntegrityError, connection, transaction
from django.utils import timezone
from mcp.client.oauth import OAuthApp, OAuthError, StoredTokens, StoreKey, UserAuth

from agents_app.models import OAuthValue
from sessions_app.access.links import absolute
from sessions_app.errors import Conflict
from sessions_app.llm.transport import client_options
from sessions_app.masking import vault
from sessions_app.masking.mask import mask_text, register_secret

T = TypeVar("T")

CALLBACK = "/mcp-sign-in/{issuer_hash}/callback"
_OWNER = "console"
"""The tokens are the team's, not one person's. Each agent has an account of its own."""


class DatabaseStore:
    async def get(self, key: StoreKey, /) -> str | None:
        return await _off_the_loop(lambda: _opened(key, _sealed(key)))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await _off_the_loop(partial(_swap, key, expected, value, ttl))


def auth_for(agent: str, url: str) -> UserAuth:
    """Return the agent's OAuth credentials for a server.

    The tokens are kept under the exact address, so they follow no server to a new one.
    """
    return _app(url).auth(url, user_id=_OWNER, account=agent)


def is_signed_in(agent: str, url: str) -> bool:
    return _run(auth_for(agent, url).status()).state == "authorized"


def start_sign_in(agent: str, url: str, *, browser: str, back_to: str) -> str:
    """Return the address at which a person gives consent. Only this `browser` can finish."""
    starting = auth_for(agent, url).start_authorization(session_id=browser, data={"to": back_to})
    return _run(starting).url


def finish_sign_in(callback: str, *, browser: str, url: str) -> tuple[str, str]:
    """Exchange the code for tokens. Return the agent, and the page to go back to."""
    finishing = _app(url).finish_authorization(callback, user_id=_OWNER, session_id=browser)
    result = _run(finishing)
    return result.account or "", result.data["to"]


def sign_out(agent: str, url: str) -> None:
    _run(auth_for(agent, url).delete_tokens())


def _app(url: str) -> OAuthApp:
    return OAuthApp(
        "Harness Console",
        store=DatabaseStore(),
        redirect_uri=absolute(CALLBACK),
        http_client_factory=partial(httpx2.AsyncClient, **client_options(url)),
    )


def _run(step: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(step)
    except OAuthError as error:
        cause = mask_text(str(error))[:500]
        raise Conflict(f"Signing in to the server failed. {cause}", code="oauth_failed") from None


async def _off_the_loop(work: Callable[[], T]) -> T:
    def then_disconnect() -> T:
        try:
            return work()
        finally:
            connection.close()

    return await asyncio.to_thread(then_disconnect)


def _sealed(key: StoreKey) -> str | None:
    rows = OAuthValue.objects.filter(pk=str(key)).exclude(expires_at__lte=timezone.now())
    return rows.values_list("encrypted_value", flat=True).first()


def _opened(key: StoreKey, sealed: str | None) -> str | None:
    """One that another secret key encrypted counts as absent, so that signing in mends it."""
    value = None
    with suppress(vault.SecretMissing):
        value = sealed and vault.decrypt(sealed)
    if (
        value
        and key.kind == "tokens"
        and (tokens := StoredTokens.model_validate_json(value).tokens)
    ):
        register_secret(tokens.access_token)  # A server may repeat it in an answer.
    return value


def _swap(key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
    now = timezone.now()
    with suppress(IntegrityError), transaction.atomic():
        OAuthValue.objects.filter(expires_at__lte=now).delete()
        sealed = _sealed(key)
        if _opened(key, sealed) != expected:
            return False
        if (
            sealed
            and not OAuthValue.objects.filter(pk=str(key), encrypted_value=sealed).delete()[0]
        ):
            return False
        if value is not None:
            expiry = None if ttl is None else now + timedelta(seconds=ttl)
            sealed = vault.encrypt(value)
            OAuthValue.objects.create(pk=str(key), encrypted_value=sealed, expires_at=expiry)
        return True
    return False
