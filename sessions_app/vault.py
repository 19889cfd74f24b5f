"""The secrets that the console holds: read from its environment, or stored encrypted."""

import os
from base64 import urlsafe_b64encode
from hashlib import sha256

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from sessions_app.errors import Conflict
from sessions_app.log.masking import hold_secret


class SecretMissing(Conflict):
    pass


def from_environment(variable: str) -> str:
    secret = os.environ.get(variable, "").strip()
    if not secret:
        raise SecretMissing(f"The environment variable {variable} is not set for the console.")
    hold_secret(secret)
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


def _cipher() -> Fernet:
    key = sha256(f"stored-secrets:{settings.SECRET_KEY}".encode()).digest()
    return Fernet(urlsafe_b64encode(key))
