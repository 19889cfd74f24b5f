"""Sends a request to the agent's model, once: retrying is left to the client."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache

import httpx2

from sessions_app.errors import ModelError
from sessions_app.llm import transport
from sessions_app.llm.spec import Connection

_PASSED_ON = ("content-type", "retry-after", "x-should-retry", "x-request-id", "x-ratelimit-")
SHORTEST_KEY = 8


@asynccontextmanager
async def post(connection: Connection, body: bytes) -> AsyncIterator[httpx2.Response]:
    """None of the client's headers is sent. A failure of the network is a `ModelError`."""
    spec = connection.spec
    headers = {
        "content-type": "application/json",
        "accept": "application/json",
        # Uncompressed, so that the limit on bytes is a limit on memory.
        "accept-encoding": "identity",
        "user-agent": "harness-console",
    } | dict(transport.headers_for(connection))
    timeout = httpx2.Timeout(spec.stall_timeout, connect=transport.CONNECT_SECONDS)
    # Built apart from the client, so that a cookie set for one customer is not sent for the next.
    request = httpx2.Request(
        "POST",
        spec.url + transport.PATHS["openai"],
        headers=headers,
        content=body,
        extensions={"timeout": timeout.as_dict()},
    )
    client = _client(asyncio.get_running_loop(), spec.is_local)
    try:
        response = await client.send(request, stream=True)
        try:
            if 300 <= response.status_code < 400:
                raise ModelError("The model's server redirects. Set base_url to the final address.")
            response.stream = transport.LimitedStream(response.stream)
            yield response
        finally:
            await response.aclose()
    except httpx2.HTTPError as error:
        raise transport.explain_network(spec, error) from error


def headers_for_client(response: httpx2.Response) -> dict[str, str]:
    headers = response.headers.items()
    return {name: value for name, value in headers if name.startswith(_PASSED_ON)}


def without_key(connection: Connection, content: bytes) -> bytes:
    """Some servers quote the key that they refuse, and the client is not meant to have it."""
    key = connection.api_key.strip().encode()
    return content.replace(key, b"[key]") if len(key) >= SHORTEST_KEY else content


@lru_cache(maxsize=2)
def _client(loop: asyncio.AbstractEventLoop, is_local: bool) -> httpx2.AsyncClient:
    """Connections belong to one event loop. A proxy cannot reach this machine's loopback."""
    return httpx2.AsyncClient(trust_env=not is_local, limits=httpx2.Limits(max_connections=None))
