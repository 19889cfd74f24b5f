"""The response to one client, which a task writes that outlives the client's connection."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from channels.db import database_sync_to_async
from django.http import HttpResponseBase, StreamingHttpResponse

T = TypeVar("T")
KEEP_ALIVE_SECONDS = 5
MAX_UNREAD_BYTES = 1_000_000
"""How far a model may get ahead of the client. Most replies fit, and are logged regardless."""

_under_way: set[asyncio.Task[None]] = set()
"""The event loop holds its tasks only weakly."""


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    result: T = await database_sync_to_async(function, thread_sensitive=False)(*arguments)
    return result


def start(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    _under_way.add(task)
    task.add_done_callback(_under_way.discard)


class Client:
    def __init__(self) -> None:
        self.headers = {"X-Content-Type-Options": "nosniff"}
        self.has_hung_up = False
        self.on_hang_up: Callable[[], None] = lambda: None
        self._head: asyncio.Future[HttpResponseBase] = asyncio.get_running_loop().create_future()
        self._unread = bytearray()
        self._is_closed = False
        self._has_more = asyncio.Event()
        self._has_read = asyncio.Event()

    @property
    def is_streaming(self) -> bool:
        return self._head.done() and self._head.result().streaming

    async def response(self) -> HttpResponseBase:
        try:
            return await asyncio.shield(self._head)
        except asyncio.CancelledError:
            self.hang_up()
            raise

    def answer(self, response: HttpResponseBase) -> None:
        if not self._head.done():
            for name, value in self.headers.items():
                response[name] = value
            self._head.set_result(response)

    def open_stream(self, headers: Mapping[str, str]) -> None:
        """Begin a stream of events, unless one has begun."""
        if not self._head.done():
            own = {"cache-control": "no-cache", "x-accel-buffering": "no"}
            if not headers.get("content-type", "").startswith("text/event-stream"):
                own["content-type"] = "text/event-stream"
            self.answer(StreamingHttpResponse(self._stream(), headers=dict(headers) | own))

    def send(self, chunk: bytes) -> None:
        if chunk and not self.has_hung_up:
            self._unread += chunk
            self._has_more.set()

    async def wait_for_room(self) -> None:
        while len(self._unread) > MAX_UNREAD_BYTES and not self.has_hung_up:
            self._has_read.clear()
            await self._has_read.wait()

    def close(self) -> None:
        self._is_closed = True
        self._has_more.set()

    def hang_up(self) -> None:
        self.has_hung_up = True
        self._has_read.set()
        self.on_hang_up()

    async def _stream(self) -> AsyncIterator[bytes]:
        """Yield all that has gathered as one piece, since each costs a write."""
        try:
            while self._unread or not self._is_closed:
                await self._has_more.wait()
                self._has_more.clear()
                piece, self._unread = bytes(self._unread), bytearray()
                self._has_read.set()
                if piece:
                    yield piece
        finally:
            self.hang_up()
