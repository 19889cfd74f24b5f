"""Reaches a server over streamable HTTP: the SDK's transport, with a limit on what it reads."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from agents_app.definition.tools import McpServer
from agents_app.tools.http import headers_for
from agents_app.tools.mcp.oauth import auth_for
from agents_app.tools.mcp.wire import Wire
from sessions_app.llm.transport import client_options


class Rejected(httpx2.RequestError):
    """An HTTP error, whose status the SDK would not pass on."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"It answered HTTP {response.status_code} {response.reason_phrase}.")
        self.status = response.status_code


@asynccontextmanager
async def http_transport(server: McpServer, wire: Wire, agent: str = "") -> AsyncIterator[Any]:
    assert server.url is not None
    # Each failure becomes a result or a warning. The SDK would print a traceback for it as well.
    logging.getLogger(streamable_http_client.__module__).setLevel(logging.CRITICAL)
    async with (
        httpx2.AsyncClient(
            headers=headers_for(server),
            auth=auth_for(agent, server.url) if server.oauth else None,
            timeout=httpx2.Timeout(None, connect=min(server.timeout, server.start_timeout) / 2),
            # A stale socket would leave a write's outcome unknown. The MCP session needs none.
            limits=httpx2.Limits(max_keepalive_connections=0),
            event_hooks={
                "request": [partial(_expire, server)],
                "response": [partial(_screen, server, wire)],
            },
            **client_options(server.url),
        ) as client,
        streamable_http_client(
            server.url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _expire(server: McpServer, request: httpx2.Request) -> None:
    """Set a read timeout, so that an abandoned call frees its socket. A GET stream has none."""
    if request.method != "GET":
        request.extensions["timeout"]["read"] = max(server.timeout, server.start_timeout) + 5


async def _screen(server: McpServer, wire: Wire, response: httpx2.Response) -> None:
    kind = response.headers.get("content-type", "").lower()
    may_be_json_rpc = response.status_code == 500 and kind.startswith("application/json")
    is_a_challenge = server.oauth and response.status_code in (401, 403)  # The SDK answers it.
    is_rejected = response.status_code in (401, 403, 429) or response.is_server_error
    if is_rejected and not (may_be_json_rpc or is_a_challenge):
        raise Rejected(response)
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise httpx2.DecodingError("its answer is compressed, which was not asked for")
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Metered(response.stream, wire)
    # Some servers answer 400 for a session that they have lost, where the protocol has 404.
    is_suspect = response.status_code == 400 and "mcp-session-id" in response.request.headers
    if is_suspect and b"session" in (await response.aread()).lower():
        response.status_code = 404


class _Metered(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, wire: Wire) -> None:
        self._stream, self._wire = stream, wire

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            events = chunk.count(b"\ndata:") + chunk.startswith(b"data:")
            if not self._wire.admits(len(chunk), events):
                raise httpx2.ReadError("The line was cut.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
