"""The secrets that the console holds: read from its environment, or stored encrypted."""

import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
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
_LOST = re.compile(r"\[masked:lost-[a-z]{12}\]")
_LOST_SHAPES = {
    **dict.fromkeys(("url", "base_url"), "https://lost.invalid/{}"),
    **dict.fromkeys(("when", "resource", "select", "session", "title", "delivery_id"), '"{}"'),
}
"""For the keys whose value would not be valid as a bare mask."""

Place = tuple[str, ...]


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


def decrypt_or_mask(sealed: str, key: str = "") -> str:
    """Decrypt a secret, or return a mask that says it is lost. `key` is its name in its table."""
    with suppress(SecretMissing):
        return decrypt(sealed)
    letters = "".join(chr(ord("a") + byte % 26) for byte in sha256(sealed.encode()).digest()[:12])
    return _LOST_SHAPES.get(key, "{}").format(f"[masked:lost-{letters}]")


def is_lost(text: str) -> bool:
    return _LOST.search(text) is not None


def lost_in(value: Any, place: Place = ()) -> Iterator[Place]:
    """Find the masks of lost secrets. An item of a list goes by its name, or else its index."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from lost_in(item, (*place, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            label = item.get("name", index) if isinstance(item, dict) else index
            yield from lost_in(item, (*place, str(label)))
    elif isinstance(value, str) and is_lost(value):
        yield place


def refuse_lost(owner: str, places: Iterable[Place]) -> None:
    """Refuse to use a model or an agent that has lost secrets, so that no mask is sent for one."""
    if lost := [".".join(place) for place in places]:
        raise SecretMissing(
            f"Another secret key encrypted these of {owner}: {', '.join(lost[:10])}. Enter them "
            "again (an admin's home page lists them), restore that key, or apply the agent file "
            "again."
        )


def seal(record: BaseModel, replacing: str = "") -> str:
    """The record as JSON, with whatever in it may be a credential encrypted.

    A lost secret stays as it is in `replacing`, so that its key still opens it if that turns up.
    """
    lost: dict[tuple[str, str], str] = {}

    def note_if_lost(sealed: str, key: str) -> str:
        if is_lost(text := decrypt_or_mask(sealed, key)):
            lost[key, text] = sealed
        return text

    _opened(orjson.loads(replacing or "{}"), note_if_lost)
    return dumps(_sealed(record.model_dump(mode="json", exclude_unset=True), lost))


def unseal(stored: str) -> Any:
    return _opened(orjson.loads(stored), lambda sealed, key: decrypt(sealed))


def unseal_or_mask(stored: str) -> Any:
    return _opened(orjson.loads(stored), decrypt_or_mask)


def _sealed(
    value: Any, lost: Mapping[tuple[str, str], str], key: str = "", parent: str = ""
) -> Any:
    if isinstance(value, dict):
        if _SEALED in value:
            raise Invalid(f"No table may have the key {_SEALED}, which marks a stored secret.")
        return {name: _sealed(item, lost, name, key) for name, item in value.items()}
    if isinstance(value, list):
        return [_sealed(item, lost) for item in value]
    if isinstance(value, str):
        if (key, value) in lost:
            return {_SEALED: lost[key, value]}
        is_passed_on = parent in ("headers", "env")
        if is_passed_on or secret_in(key, value) or mask_text(value) != value:
            return {_SEALED: encrypt(value)}
    return value


def _opened(value: Any, read: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, list):
        return [_opened(item, read) for item in value]
    if not isinstance(value, dict):
        return value
    if _SEALED in value:
        return read(value[_SEALED], key)
    return {name: _opened(item, read, name) for name, item in value.items()}


def _cipher() -> Fernet:
    key = sha256(f"stored-secrets:{settings.SECRET_KEY}".encode()).digest()
    return Fernet(urlsafe_b64encode(key))
