"""The released tables of protocols, which are usable without Django. See `released_names`."""

from sessions_app.llm.protocols import PROTOCOLS

BODIES = {name: each.body for name, each in PROTOCOLS.items()}
READERS = {name: each.reader for name, each in PROTOCOLS.items()}
PATHS = {name: each.path for name, each in PROTOCOLS.items()}
PROVIDER_URLS = {name: each.provider_url for name, each in PROTOCOLS.items()}
REPLY_TOKENS = {name: each.reply_tokens for name, each in PROTOCOLS.items()}
