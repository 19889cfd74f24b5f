"""One live connection to a server. It has a thread of its own, so no server can stall another."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import PARSE_ERROR, Implementation
from pydantic import ValidationError

from agents_app.definition.fields import spoken
from agents_app.definition.tools import McpServer
from agents_app.tools.mcp.listing import ListedMcpTool, mend_listing, read_listing
from agents_app.tools.mcp.results import outcome_of
from agents_app.tools.mcp.stdio import stdio_transport
from agents_app.tools.mcp.streamable import Rejected, http_transport
from agents_app.tools.mcp.wire import Failure, Stale, Unsent, Wire
from agents_app.tools.tool import Outcome
from sessions_app.errors import Refusal
from sessions_app.values import JsonObject

Answer = TypeVar("Answer")


class McpConnection:
    def __init__(
        self,
        server: McpServer,
        folder: str | None,
        after: "McpConnection | None",
        *,
        agent: str = "",
    ) -> None:
        self.server, self.folder, self._agent = server, folder, agent
        self.tools: dict[str, ListedMcpTool] | None = None
        """None until the server has listed them."""
        self.is_suspect = False
        """A request went unanswered, so the server must prove itself before the next call."""
        self.wire = Wire(server.max_bytes)
        self._keep_alive = server.keep_alive
        self._last_used = time.monotonic()
        self._lock = threading.Lock()
        self._opened: Future[tuple[Client, asyncio.AbstractEventLoop]] = Future()
        self._thread = threading.Thread(
            target=self._live, args=(after,), name=f"mcp-{server.name}", daemon=True
        )
        self._thread.start()

    def list_tools(self) -> dict[str, ListedMcpTool]:
        seconds = self.server.start_timeout if self.tools is None else self.server.timeout
        try:
            self.tools = self._ask(partial(read_listing, server=self.server), seconds)
        except MCPError as error:
            raise Failure(f"It would not list its tools: {error.message[:500]}") from None
        self.is_suspect = False
        return self.tools

    def call(self, own_name: str, arguments: JsonObject) -> Outcome:
        try:
            result = self._ask(
                lambda client: client.call_tool(own_name, arguments), self.server.timeout
            )
        except MCPError as error:
            text = f"MCP error {error.code}: {error.message[:4000]}"
            return Outcome(text, is_error=True, interrupted=error.code == PARSE_ERROR)
        return outcome_of(result, self.server.max_bytes)

    def retire(self) -> None:
        """Close as soon as no request is open."""
        self._keep_alive = 0
        self._close_if_idle()

    def wait_until_closed(self) -> None:
        self._thread.join(timeout=5)

    def _ask(
        self, request: Callable[[Client], Coroutine[Any, Any, Answer]], limit: float
    ) -> Answer:
        """Send a request and wait for its answer.

        Raises `MCPError` for the server's own refusal, and `Failure` for anything else.
        """
        deadline = time.monotonic() + limit
        with self._lock:
            if self.wire.is_cut:
                raise Stale(self._with_stderr(self.wire.cause.result()))
            if not self.wire.requests_open:
                self.wire.count_afresh()
            self.wire.requests_open += 1
        try:
            client, loop = self._await(self._opened, deadline, limit)
            answer = asyncio.run_coroutine_threadsafe(request(client), loop)
            try:
                return self._await(answer, deadline, limit)
            finally:
                with suppress(RuntimeError):  # The loop may have closed.
                    answer.cancel()
        except Exception as error:
            if _is_refusal(error):
                raise
            self.is_suspect = True
            raise _failure(error) from None
        finally:
            with self._lock:
                self.wire.count_afresh()
                self.wire.requests_open -= 1
                self._last_used = time.monotonic()

    def _await(self, future: "Future[Answer]", deadline: float, limit: float) -> Answer:
        """Wait for a future until the deadline, or until the connection is cut.

        The clock runs outside the connection's thread, so it holds however busy that is.
        """
        either: list[Future[Any]] = [future, self.wire.cause]
        wait(either, max(0, deadline - time.monotonic()), FIRST_COMPLETED)
        succeeded = future.done() and not future.cancelled() and not future.exception()
        if self.wire.is_cut and not succeeded:
            raise Failure(self._with_stderr(self.wire.cause.result()))
        if not future.done():
            raise Failure(self._with_stderr(f"It gave no answer within {spoken(limit)}."))
        return future.result()

    def _with_stderr(self, cause: str) -> str:
        words = self.wire.last_words
        return f"{cause} Its standard error ends:\n{words}\n" if words else cause

    def _live(self, after: "McpConnection | None") -> None:
        if after:
            after.wait_until_closed()  # It may hold a port or a lock that its successor needs.
        del after
        try:
            asyncio.run(self._serve())
        except Exception as error:
            self.wire.cut(str(_failure(error)))
        finally:
            self.wire.cut("The connection was closed.")

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        with anyio.CancelScope() as scope:

            def stop(cause: "Future[str]") -> None:
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(scope.cancel)

            self.wire.cause.add_done_callback(stop)
            async with AsyncExitStack() as stack:
                self._opened.set_result((await self._open(stack), loop))
                while True:
                    await anyio.sleep(min(1, self.server.keep_alive))
                    self._close_if_idle()

    async def _open(self, stack: AsyncExitStack) -> Client:
        """Connect, by the handshake first: older servers ignore the newer probe, or die of it."""
        try:
            return await stack.enter_async_context(self._client("legacy"))
        except Exception as error:
            if not _is_refusal(_first(error)):
                raise
        return await stack.enter_async_context(self._client("auto"))

    def _client(self, mode: str) -> Client:
        server, wire = self.server, self.wire
        return Client(
            http_transport(server, wire, self._agent)
            if server.url
            else stdio_transport(server, self.folder, wire),
            mode=mode,
            client_info=Implementation(name="harness-console", version=version("harness-console")),
            middleware=[mend_listing],
            validate_tool_results=False,
            cache=None,
        )

    def _close_if_idle(self) -> None:
        with self._lock:
            idle = time.monotonic() - self._last_used
            if not self.wire.requests_open and idle >= self._keep_alive:
                self.wire.cut("The connection was closed.")


def _is_refusal(error: BaseException) -> bool:
    lost = (ConnectionClosedError, SessionNotFoundError)
    return isinstance(error, MCPError) and not isinstance(error, lost)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _failure(error: BaseException) -> Failure:
    error = _first(error)
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    match error:
        case Failure():
            return error
        case SessionNotFoundError():
            return Stale("It has forgotten the session.")
        case AuthorizationRequiredError():
            return Unsent("An admin must sign in to it, from the agent's page.")
        case Refusal() | OAuthError():
            return Unsent(str(error))
        case Rejected():
            return (Unsent if error.status < 500 or error.status == 503 else Failure)(str(error))
        case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
            return Unsent(f"Could not connect: {str(error) or 'no answer'}.")
        case ValidationError():
            return Failure("Its answer does not follow the protocol.")
    return Failure(f"The exchange failed: {str(error)[:500].rstrip('.') or type(error).__name__}.")
