"""Registers with the masker the secrets that an agent's definition contains or names."""

import os
import re
from contextlib import suppress

from pydantic import ValidationError

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.fields import split_addresses
from agents_app.models import Agent
from sessions_app.masking import known_secrets
from sessions_app.masking.mask import register_secret

_SECRET_NAME = re.compile(r"key|token|secret|pass|cookie|credential", re.IGNORECASE)


def register_secrets_of(definition: AgentDefinition) -> None:
    for address in split_addresses(os.environ.get(definition.notify_env or "", "")):
        register_secret(address)
        known_secrets.register_from_url(address)
    for webhook in definition.webhooks:
        register_secret(webhook.secret or "")
        known_secrets.register_variable(webhook.secret_env)
    for tool in (*definition.tools, *definition.mcp):
        known_secrets.register_variable(tool.bearer_env)
        known_secrets.register_credential_headers(tool.headers)
        known_secrets.register_from_url(tool.url or "")
    for server in definition.mcp:
        known_secrets.register_credential_headers(server.env)
        for name in filter(_is_a_credential, server.pass_env):
            known_secrets.register_variable(name)
            known_secrets.register_from_url(os.environ.get(name, ""))


def _is_a_credential(variable: str) -> bool:
    """Guess whether a variable is a secret. A region or a folder must not be masked everywhere."""
    value = os.environ.get(variable, "")
    return bool(_SECRET_NAME.search(variable)) or (len(value) >= 20 and not value.startswith("/"))


@known_secrets.source
def _register_secrets_of_every_agent() -> None:
    for agent in Agent.objects.only("stored_definition"):
        # One agent that cannot be read must not stop every request.
        with suppress(ValidationError):
            register_secrets_of(agent.definition)
