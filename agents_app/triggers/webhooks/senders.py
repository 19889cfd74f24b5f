"""Checks that a delivery comes from a sender who has the webhook's secret."""

import hmac
import re
from collections.abc import Mapping
from hashlib import sha256

import standardwebhooks

from agents_app.definition.webhooks import Webhook
from sessions_app.errors import Unauthenticated
from sessions_app.masking import vault

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2,3}={0,2})?")

Headers = Mapping[str, str]
"""By their names in lower case."""


class Unverified(Unauthenticated):
    code = "unverified"


def verify(webhook: Webhook, headers: Headers, body: bytes) -> str:
    """Refuse a delivery that is not authentic. Return what its repeats would share, if anything."""
    secret = webhook.secret or vault.from_environment(webhook.secret_env or "")
    return _SCHEMES[webhook.verify](secret, headers, body)


def is_standard_secret(secret: str) -> bool:
    """Tell whether Standard Webhooks can sign with it, which takes base64."""
    return _BASE64.fullmatch(secret.removeprefix("whsec_")) is not None


def _bearer(secret: str, headers: Headers, body: bytes) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unverified("It has no `Authorization: Bearer` header.")
    if not _same(token.strip(), secret):
        raise Unverified("Its bearer token is wrong.")
    return headers.get("idempotency-key") or headers.get("webhook-id", "")


def _github(secret: str, headers: Headers, body: bytes) -> str:
    if not (signature := headers.get("x-hub-signature-256")):
        raise Unverified("It has no `X-Hub-Signature-256` header. Give GitHub the secret.")
    if not _same(signature, "sha256=" + hmac.new(secret.encode(), body, sha256).hexdigest()):
        raise Unverified("Its signature is wrong.")
    return headers.get("x-github-delivery") or signature


def _standard(secret: str, headers: Headers, body: bytes) -> str:
    if not is_standard_secret(secret):
        raise vault.SecretMissing("The webhook's secret is not base64, as Standard Webhooks needs.")
    try:
        standardwebhooks.Webhook(secret).verify(body, dict(headers), json_parse=False)
    except standardwebhooks.WebhookVerificationError as error:
        raise Unverified(f"Its signature does not hold: {str(error).lower()}.") from None
    return headers["webhook-id"]


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


_SCHEMES = {"bearer": _bearer, "github": _github, "standard": _standard}
