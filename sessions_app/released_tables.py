"""The released tables of protocols, which are usable without Django. See `released_names`."""

from collections import UserDict
from dataclasses import replace
from typing import Any

from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.providers import AZURE, PROVIDERS


class _Column(UserDict[str, Any]):
    """One field of every protocol, by the protocol's name. Setting one changes the protocol."""

    def __init__(self, field: str) -> None:
        self._field = field
        self.data = {name: getattr(each, field) for name, each in PROTOCOLS.items()}

    def __setitem__(self, name: str, value: Any) -> None:
        self.data[name] = value
        PROTOCOLS[name] = replace(PROTOCOLS[name], **{self._field: value})


BODIES = _Column("body")
READERS = _Column("reader")
PATHS = _Column("path")
PROVIDER_URLS = _Column("provider_url")
REPLY_TOKENS = _Column("reply_tokens")
OPENAI_HOSTS = PROVIDERS["openai"].hosts + AZURE.hosts
