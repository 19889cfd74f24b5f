"""Django's handler for pages and the API, spared what would cost more than most views do."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.db import connection
from django.http import HttpRequest, HttpResponseBase

T = TypeVar("T")


class Handler(ASGIHandler):
    """Runs middleware and view in one thread. Django would switch twice for each middleware.

    The thread and its database connection are given up before the answer is sent, since that
    takes as long as the reader likes.
    """

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self.handle(scope, receive, send)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        response: Any = await _in_own_thread(lambda: self.get_response(request))
        if response.streaming and not response.is_async:
            # Django would read a plain iterator to its end before it sent anything.
            response.streaming_content = _one_at_a_time(response.streaming_content)
        return response


async def _one_at_a_time(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Each piece is made in another thread, so no cursor may stay open from one to the next."""
    while (piece := await _in_own_thread(lambda: next(pieces, None))) is not None:
        yield piece


async def _in_own_thread(function: Callable[[], T]) -> T:
    async with ThreadSensitiveContext():
        try:
            return await sync_to_async(function)()
        finally:  # If the client has left, this also waits for the function to end.
            await sync_to_async(_release_connection)()


def _release_connection() -> None:
    if connection.vendor == "sqlite":
        connection.set_aside()  # type: ignore[attr-defined]
    else:
        connection.close()
