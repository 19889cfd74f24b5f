"""One HTTP exchange through a provider's SDK, which the calling thread can drop at any moment.

A thread that is blocked on a socket cannot be interrupted, but a task can. So exchanges run on one
background event loop, and hand what they read to their callers through a queue.
"""

import asyncio
import os
import queue
import re
import socket
import ssl
import threading
from collections.abc import AsyncIterator, Generator
from concurrent.futures import wait
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from sessions_app.errors import ModelError
from sessions_app.llm.diagnosis import diagnose
from sessions_app.llm.errors import AccessRefused, TransientError
from sessions_app.llm.event_loop import start_event_loop
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.values import JsonObject

TICK_SECONDS = 0.25
GATHER_SECONDS = 0.1
"""Waking a thread costs more than reading a chunk, so chunks are left to gather for this long."""
CONNECT_SECONDS = 10
MAX_RESPONSE_BYTES = 64 * 2**20
MAX_EVENT_BYTES = 8 * 2**20
PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages"}
ANTHROPIC_VERSION = "2023-06-01"


@dataclass(frozen=True, slots=True)
class Received:
    text: str
    whole: bool = False
    """True for a complete response, False for one event of a stream."""


def exchange(connection: Connection, body: bytes) -> Generator[Received | None, None, None]:
    """Yield what the server sends, and None for each tick of silence. Closing it hangs up."""
    inbox: queue.SimpleQueue[Received | None] = queue.SimpleQueue()
    task = asyncio.run_coroutine_threadsafe(_post(connection, body, inbox), _event_loop())
    task.add_done_callback(lambda _: inbox.put(None))
    try:
        while True:
            try:
                received = inbox.get(timeout=TICK_SECONDS)
            except queue.Empty:
                yield None
                continue
            if received is None:
                break
            yield received
            if inbox.empty():
                wait([task], GATHER_SECONDS)
        if error := task.exception():
            raise _explain(connection, error) from error.__cause__
    finally:
        task.cancel()


async def _post(
    connection: Connection, body: bytes, inbox: queue.SimpleQueue[Received | None]
) -> None:
    spec = connection.spec
    # Importing an SDK takes seconds, during which other calls must keep streaming.
    client = await asyncio.to_thread(
        _client, spec.protocol, spec.url, spec.is_local, headers_for(connection)
    )
    timeout = httpx2.Timeout(spec.stall_timeout, connect=CONNECT_SECONDS)
    response = await client.post(
        PATHS[spec.protocol],
        content=body,
        cast_to=httpx2.Response,
        stream=True,
        options={"timeout": timeout},
    )
    try:
        if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            async for event in httpx2.EventSource(response, MAX_EVENT_BYTES):
                inbox.put(Received(event.data))
        else:
            await response.aread()
            inbox.put(Received(response.text, whole=True))
    finally:
        await response.aclose()


def headers_for(connection: Connection) -> tuple[tuple[str, str], ...]:
    key = connection.api_key.strip()
    if not (key.isascii() and key.isprintable()):
        raise AccessRefused("The API key holds a line break or a character that is not ASCII.")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    if connection.spec.protocol == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
        if key:
            # Compatible servers differ in which of the two they read.
            headers["x-api-key"] = key
    return tuple((headers | connection.spec.headers).items())


@lru_cache(maxsize=64)
def _client(protocol: str, url: str, is_local: bool, headers: tuple[tuple[str, str], ...]) -> Any:
    """An SDK client that sends our headers and no others.

    The SDKs take keys, organisations and whole headers from the environment, and not all of that
    can be switched off. What was meant for one provider must not reach another.
    """

    async def replace_headers(request: httpx2.Request) -> None:
        request.headers = httpx2.Headers(
            {
                "host": request.url.netloc.decode(),
                "accept": "application/json",
                # Uncompressed, so that the limit on bytes is a limit on memory.
                "accept-encoding": "identity",
                "content-type": "application/json",
                "content-length": str(len(request.content)),
                "user-agent": "harness-console",
            }
            | dict(headers)
        )

    http = httpx2.AsyncClient(
        event_hooks={"request": [replace_headers], "response": [_limit_size]},
        follow_redirects=False,
        # The worker's threads limit the calls. A pool's default would make the 101st wait.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        # A proxy cannot reach this machine's loopback.
        trust_env=not is_local,
    )
    options: JsonObject = {"base_url": url, "api_key": "-", "max_retries": 0, "http_client": http}
    if protocol == "anthropic":
        from anthropic import AsyncAnthropic

        return AsyncAnthropic(**options, open_telemetry=False)
    from openai import AsyncOpenAI

    return AsyncOpenAI(**options)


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


async def _limit_size(response: httpx2.Response) -> None:
    response.stream = LimitedStream(response.stream)


def _explain(connection: Connection, error: BaseException) -> ModelError:
    if isinstance(error, ModelError):
        return error
    response = getattr(error, "response", None)
    if isinstance(response, httpx2.Response):
        return diagnose(connection, response.status_code, response.text, response.headers)
    return explain_network(connection.spec, error)


def explain_network(spec: ModelSpec, error: BaseException) -> ModelError:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    detail = str(causes[-1]).rstrip(".") or type(causes[-1]).__name__
    if caused_by(httpx2.SSEError):
        return ModelError(f"One streamed event passed the limit of {MAX_EVENT_BYTES >> 20} MB.")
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
        return kind(f"No secure connection could be made to {spec.url}: {detail}.")
    if caused_by(httpx2.ConnectError):
        return TransientError(f"Could not connect to {spec.url}. Is the server running?")
    if caused_by(httpx2.TransportError):
        return TransientError(f"The connection broke before the reply was complete: {detail}.")
    return ModelError(f"The request could not be made: {detail}.")


_starting = threading.Lock()


def _event_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _event_loop_of(os.getpid())


@cache
def _event_loop_of(process: int) -> asyncio.AbstractEventLoop:
    """A forked worker inherits neither the thread nor the right to use its connections."""
    _client.cache_clear()
    return start_event_loop()


def client_options(url: str) -> dict[str, Any]:
    """A proxy in the environment is for the outside world, not for this machine."""
    is_local = re.fullmatch(r"localhost|::1|127(\.\d+){3}", urlsplit(url).hostname or "")
    return {"verify": _tls(), "trust_env": not is_local}


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes tens of milliseconds, so it is done once."""
    import httpx2

    return httpx2.create_ssl_context()
