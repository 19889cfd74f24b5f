"""A definition as it is kept in the database: JSON, with any credential in it encrypted."""

import re
from functools import lru_cache
from typing import Any

import orjson

from agents_app.definition.agent import AgentDefinition
from sessions_app import vault
from sessions_app.log.canonical import dumps
from sessions_app.log.masking import hold_secret, mask_text

_SEALED = "$sealed"
_SECRET_NAME = re.compile(r"auth|key|token|secret|passw|signature|cookie|credential", re.IGNORECASE)


def dump_definition(definition: AgentDefinition) -> str:
    return dumps(_sealed(definition.model_dump(mode="json", exclude_unset=True)))


@lru_cache(maxsize=1024)
def load_definition(stored: str) -> AgentDefinition:
    return AgentDefinition.model_validate(_opened(orjson.loads(stored)))


def _sealed(value: Any, key: str = "", parent: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _sealed(item, name, key) for name, item in value.items()}
    if isinstance(value, list):
        return [_sealed(item) for item in value]
    if isinstance(value, str):
        is_passed_on = parent in ("headers", "env")
        if is_passed_on or mask_text(value) != value:
            is_secret = is_passed_on and bool(_SECRET_NAME.search(key))
            return {_SEALED: vault.encrypt(value), "is_secret": is_secret}
    return value


def _opened(value: Any) -> Any:
    if isinstance(value, list):
        return [_opened(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _SEALED not in value:
        return {name: _opened(item) for name, item in value.items()}
    text = vault.decrypt(value[_SEALED])
    if value["is_secret"]:
        hold_secret(text.removeprefix("Bearer "))
    return text
