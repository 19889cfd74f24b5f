"""Finds the running console of this data folder, for a command on the same machine."""

from contextlib import suppress

import httpx2
from django.conf import settings

from agents_app.models import Agent
from agents_app.setup.clients.endpoint import TOKEN_HEADER, Endpoint
from sessions_app.access.links import ADDRESS_FILE
from sessions_app.errors import Conflict


def find_console(agent: Agent, token: str) -> str:
    """Return the address where it last listened, or else its public one.

    Its gateway must accept the token, since another console may have taken the port since.
    """
    file = settings.HARNESS_HOME / ADDRESS_FILE
    listened = file.read_text().strip() if file.exists() else ""
    addresses = list(filter(None, (listened, settings.HARNESS_PUBLIC_URL)))
    for address in addresses:
        url = f"{Endpoint.of(agent, address).url}/v1/models"
        headers = {TOKEN_HEADER: token}
        with suppress(httpx2.HTTPError):
            answer = httpx2.get(url, headers=headers, timeout=10, trust_env=address != listened)
            if answer.is_success:
                return address
    tried = f" (tried {' and '.join(addresses)})" if addresses else ""
    raise Conflict(
        f"No console is running on {settings.HARNESS_HOME}{tried}. Start one with `harness up`, "
        "or set HARNESS_HOME to the data folder of the one that runs.",
        code="console_not_running",
    )
