"""The secrets that the console holds: read from its environment, or stored encrypted."""

import os
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import Any

import orjson
from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from pydantic import BaseModel

from sessions_app.errors import Conflict, Invalid
from sessions_app.masking.by_name import secret_in
from sessions_app.masking.mask import mask_text, register_secret
from sessions_app.values import dumps

_SEALED = "$sealed"


class SecretMissing(Conflict):
    """A secret's variable is not set, or it was stored under another secret key."""

    code = "secret_missing"


def required_variable(name: str) -> str:
    value = os.environ.get(name, "")
    if not value.strip():
        raise SecretMissing(f"The environment variable {name} is not set for the console.")
    return value


def from_environment(variable: str) -> str:
    secret = required_variable(variable).strip()
    register_secret(secret)
    return secret


def encrypt(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode()


def decrypt(sealed: str) -> str:
    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        raise SecretMissing(
            "A stored secret was encrypted under another secret key. Restore that key, or apply "
            "the agent file again."
        ) from None


def seal(record: BaseModel) -> str:
    """The record as JSON, with whatever in it may be a credential encrypted."""
    return dumps(_sealed(record.model_dump(mode="json", exclude_unset=True)))


def unseal(stored: str) -> Any:
    return _opened(orjson.loads(stored))


def _sealed(value: Any, key: str = "", parent: str = "") -> Any:
    if isinstance(value, dict):
        if _SEALED in value:
            raise Invalid(f"No table may have the key {_SEALED}, which marks a stored secret.")
        return {name: _sealed(item, name, key) for name, item in value.items()}
    if isinstance(value, list):
        return [_sealed(item) for item in value]
    if isinstance(value, str):
        is_passed_on = parent in ("headers", "env")
        if is_passed_on or secret_in(key, value) or mask_text(value) != value:
            return {_SEALED: encrypt(value)}
    return value


def _opened(value: Any) -> Any:
    if isinstance(value, list):
        return [_opened(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _SEALED in value:
        return decrypt(value[_SEALED])
    return {name: _opened(item) for name, item in value.items()}


def _cipher() -> Fernet:
    key = sha256(f"stored-secrets:{settings.SECRET_KEY}".encode()).digest()
    return Fernet(urlsafe_b64encode(key))
