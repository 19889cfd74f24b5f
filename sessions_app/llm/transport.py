"""The one HTTP request to a model's server, for the loop and the gateway alike."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from sessions_app.errors import ModelError
from sessions_app.llm.errors import AccessRefused, TransientError
from sessions_app.llm.providers import AZURE
from sessions_app.llm.spec import Connection, ModelSpec

CONNECT_SECONDS = 10
MAX_RESPONSE_BYTES = 64 * 2**20


@asynccontextmanager
async def post(
    connection: Connection, body: bytes, *, path: str = "", headers: Mapping[str, str] | None = None
) -> AsyncIterator[httpx2.Response]:
    """Send one request, by default to the protocol's path. A network failure is a `ModelError`."""
    spec = connection.spec
    timeout = httpx2.Timeout(spec.stall_timeout, connect=CONNECT_SECONDS)
    client = _client(asyncio.get_running_loop(), spec.is_local)
    try:
        # Built apart from the client, so that no cookie of one call is sent with the next.
        request = httpx2.Request(
            "POST",
            spec.url_of(path or spec.wire.path),
            headers=request_headers(connection) | dict(headers or {}),
            content=body,
            extensions={"timeout": timeout.as_dict()},
        )
        response = await client.send(request, stream=True)
        try:
            response.stream = LimitedStream(response.stream)
            yield response
        finally:
            await response.aclose()
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise explain_network(spec, error) from error


def is_stream(response: httpx2.Response) -> bool:
    kind = response.headers.get("content-type", "").lower()
    return response.is_success and kind.startswith("text/event-stream")


def request_headers(connection: Connection) -> dict[str, str]:
    return {
        "content-type": "application/json",
        "accept": "application/json",
        # Uncompressed, so that the limit on bytes is a limit on memory.
        "accept-encoding": "identity",
        "user-agent": "harness-console",
    } | dict(headers_for(connection))


def headers_for(connection: Connection) -> tuple[tuple[str, str], ...]:
    """Return the headers that carry the key, and those of the model's own table."""
    key = connection.api_key.strip()
    if not (key.isascii() and key.isprintable()):
        raise AccessRefused("The API key holds a line break or a character that is not ASCII.")
    headers = connection.spec.wire.headers(key)
    # Azure reads a key from a header of its own, and an Entra token, a JWT, only as a bearer's.
    if key and connection.spec.served_by is AZURE and not key.startswith("eyJ"):
        headers["api-key"] = key
    return tuple((headers | connection.spec.headers).items())


@lru_cache(maxsize=8)
def _client(loop: asyncio.AbstractEventLoop, is_local: bool) -> httpx2.AsyncClient:
    """Return the pool of connections of one event loop. A proxy cannot reach the loopback."""
    # Workers and clients limit the calls. The pool's default would make the 101st wait.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
    return httpx2.AsyncClient(verify=_tls(), trust_env=not is_local, limits=limits)


class LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_RESPONSE_BYTES:
                raise ModelError(f"The response passed the limit of {MAX_RESPONSE_BYTES >> 20} MB.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def explain_network(spec: ModelSpec, error: BaseException) -> ModelError:
    """Turn a failure of the network into an error that says what to check."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    detail = str(causes[-1]).rstrip(".") or type(causes[-1]).__name__
    if caused_by(httpx2.ConnectTimeout):
        return TransientError(f"Connecting to {spec.url} timed out. Check base_url.")
    if caused_by(httpx2.TimeoutException):
        return TransientError(
            f"The server was silent for {spec.stall_timeout:g} s (stall_timeout)."
        )
    if caused_by(socket.gaierror):
        return TransientError(f"The host {spec.host} was not found. Check base_url.")
    if caused_by(httpx2.ConnectError) and caused_by(ssl.SSLError):
        kind = TransientError if caused_by(ssl.SSLEOFError) else ModelError
        insecure = kind(f"No secure connection could be made to {spec.url}: {detail}.")
        insecure.is_outage = True
        return insecure
    if caused_by(httpx2.ConnectError):
        return TransientError(f"Could not connect to {spec.url}. Is the server running?")
    if caused_by(httpx2.TransportError):
        return TransientError(f"The connection broke before the reply was complete: {detail}.")
    return ModelError(f"The request could not be made: {detail}.")


def client_options(url: str) -> dict[str, Any]:
    """Return the options of an HTTP client. The environment's proxy is not for this machine."""
    is_local = re.fullmatch(r"localhost|::1|127(\.\d+){3}", urlsplit(url).hostname or "")
    return {"verify": _tls(), "trust_env": not is_local}


@cache
def _tls() -> ssl.SSLContext:
    """Load the certificates, once, since that takes tens of milliseconds."""
    return httpx2.create_ssl_context()
