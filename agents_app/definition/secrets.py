"""The secrets that an agent's definition holds or names, for the masker."""

import os
import re
from contextlib import suppress

from pydantic import ValidationError

from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent
from sessions_app import own_secrets
from sessions_app.log.masking import hold_secret
from sessions_app.vault import SecretMissing

_SECRET_NAME = re.compile(r"key|token|secret|pass|cookie|credential", re.IGNORECASE)


def hold_secrets_of(definition: AgentDefinition) -> None:
    for address in split_addresses(os.environ.get(definition.notify_env or "", "")):
        hold_secret(address)
        own_secrets.hold_from_url(address)
    for reach in (*definition.tools, *definition.mcp):
        own_secrets.hold_variable(reach.bearer_env)
        own_secrets.hold_passed_on(reach.headers)
        own_secrets.hold_from_url(reach.url or "")
    for server in definition.mcp:
        own_secrets.hold_passed_on(server.env)
        for name in filter(_is_a_credential, server.pass_env):
            own_secrets.hold_variable(name)
            own_secrets.hold_from_url(os.environ.get(name, ""))


def split_addresses(listed: str) -> list[str]:
    """The Apprise URLs in a variable. One may hold commas and spaces of its own."""
    return re.split(r"[\s,]+(?=[A-Za-z][A-Za-z0-9+.-]*://)", listed)


def _is_a_credential(variable: str) -> bool:
    """A region or a folder must not be masked wherever it appears."""
    value = os.environ.get(variable, "")
    return bool(_SECRET_NAME.search(variable)) or (len(value) >= 20 and not value.startswith("/"))


@own_secrets.source
def _hold_those_of_every_agent() -> None:
    for agent in Agent.objects.only("stored_definition"):
        # One agent that cannot be read must not stop every request.
        with suppress(SecretMissing, ValidationError):
            hold_secrets_of(agent.definition)
