"""Carries one call from the client to the model and back, and logs its end before showing it.

The call is a task of its own, so it is logged even when the request's task is cancelled, as it
is when the client hangs up. It takes a thread only for its two transactions.
"""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import httpx2
from channels.db import database_sync_to_async
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from agents_app.gateway import upstream
from agents_app.gateway.admit import Admitted
from agents_app.gateway.errors import error_body, error_response
from agents_app.gateway.recording import record_answer
from agents_app.gateway.reply import UpstreamReply
from agents_app.gateway.request import wants_usage
from sessions_app.errors import ModelError
from sessions_app.live import partial_replies
from sessions_app.llm import transport
from sessions_app.llm.diagnosis import diagnose
from sessions_app.llm.errors import TransientError
from sessions_app.llm.replies import answer_so_far
from sessions_app.llm.sse import EventSplitter

logger = logging.getLogger(__name__)
T = TypeVar("T")

USAGE_WAIT_SECONDS = 5
"""How long the end of a reply is held back for a server that finishes but does not close."""
_under_way: set[asyncio.Task[None]] = set()
"""The event loop holds its tasks only weakly."""


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    result: T = await database_sync_to_async(function, thread_sensitive=False)(*arguments)
    return result


class ProxiedCall:
    def __init__(self, call: Admitted) -> None:
        self.call = call
        self.answer = UpstreamReply(call.connection, call.request.parameters.get("n"))
        self.head: asyncio.Future[HttpResponseBase] = asyncio.get_running_loop().create_future()
        self.chunks: asyncio.Queue[bytes | None] = asyncio.Queue()
        self.clock: asyncio.Timeout | None = None
        self.hung_up = False
        # What the client is sent only after the call is logged: one of these three.
        self.document: HttpResponse | None = None
        self.ending: list[bytes] = []
        self.trouble: tuple[int, ModelError] | None = None

    async def respond(self) -> HttpResponseBase:
        task = asyncio.create_task(self._run())
        _under_way.add(task)
        task.add_done_callback(_under_way.discard)
        try:
            return await asyncio.shield(self.head)
        except asyncio.CancelledError:
            self._hang_up()
            raise

    async def _run(self) -> None:
        started = time.monotonic()
        try:
            await self._call_model()
            latency_ms = round((time.monotonic() - started) * 1000)
            await in_thread(record_answer, self.call, self.answer, latency_ms)
        except Exception:
            logger.exception("A call in the session %s was not logged.", self.call.session.name)
            self.trouble = 503, ModelError("The console could not log the reply.")
        finally:
            partial_replies.publish(self.call.session, "")
        self._release()

    async def _call_model(self) -> None:
        connection = self.call.connection
        limit = connection.spec.timeout
        try:
            async with (
                asyncio.timeout(0 if self.hung_up else limit) as self.clock,
                transport.post(connection, self.call.body) as response,
            ):
                if 300 <= response.status_code < 400:
                    raise diagnose(connection, response.status_code, "", {})
                if transport.is_stream(response):
                    await self._pass_stream(response)
                else:
                    await self._hold_document(response)
        except TimeoutError:
            late = f"No complete reply came within {limit:g} s (timeout)."
            cause = "The client hung up before the reply was complete." if self.hung_up else late
            self._break_off(504, TransientError(cause))
        except ModelError as error:
            self._break_off(504 if isinstance(error.__cause__, httpx2.ReadTimeout) else 502, error)
        finally:
            self.clock = None

    async def _hold_document(self, response: httpx2.Response) -> None:
        connection, content = self.call.connection, await response.aread()
        if response.is_success:
            self.answer.read_document(content)
        else:
            content = upstream.without_key(connection, content)
            text = content.decode(errors="replace")
            self.answer.fail(diagnose(connection, response.status_code, text, response.headers))
        headers = upstream.headers_for_client(response)
        self.document = HttpResponse(content, status=response.status_code, headers=headers)

    async def _pass_stream(self, response: httpx2.Response) -> None:
        unbuffered = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        headers = upstream.headers_for_client(response) | unbuffered
        self.head.set_result(StreamingHttpResponse(self._stream(), headers=headers))
        self.answer.streamed = True
        splitter = EventSplitter()
        async for chunk in response.aiter_bytes():
            for event in splitter.feed(chunk):
                self._pass_event(event)
        # A server may ignore `n`, and may leave its last event unterminated.
        self.answer.expected = 1
        if splitter.rest.strip() == b"data: [DONE]" or self.answer.is_complete:
            self._pass_event(bytes(splitter.rest))
        if not self.answer.is_complete:
            raise TransientError("The stream ended before the reply was complete.")

    def _pass_event(self, event: bytes) -> None:
        is_usage = self.answer.read_event(event)
        if is_usage and not wants_usage(self.call.request.parameters):
            return
        if self.answer.error:
            event = upstream.without_key(self.call.connection, event)
        if self.ending or self.answer.is_complete:
            self.ending.append(event)
            self._stop_within(USAGE_WAIT_SECONDS)
        else:
            self.chunks.put_nowait(event)
            partial_replies.publish(self.call.session, answer_so_far(self.answer.first.text))

    def _break_off(self, status: int, error: ModelError) -> None:
        """Once the server has said why the reply ended, only usage can be lost."""
        if not self.answer.is_complete:
            self.answer.fail(error)
            self.trouble = status, error

    def _release(self) -> None:
        if self.trouble:
            status, error = self.trouble
            may_pass = status == 503 or isinstance(error, TransientError)
            self.document = error_response(status, str(error), retry=may_pass)
            self.ending = [f"data: {json.dumps(error_body(status, str(error)))}\n\n".encode()]
        if self.document and not self.head.done():
            self.head.set_result(self.document)
        self.chunks.put_nowait(b"".join(self.ending))
        self.chunks.put_nowait(None)

    async def _stream(self) -> AsyncIterator[bytes]:
        try:
            while (chunk := await self.chunks.get()) is not None:
                yield chunk
        finally:
            self._hang_up()

    def _hang_up(self) -> None:
        self.hung_up = True
        self._stop_within(0)

    def _stop_within(self, seconds: float) -> None:
        if self.clock and not self.clock.expired():
            deadline = asyncio.get_running_loop().time() + seconds
            self.clock.reschedule(min(deadline, self.clock.when() or deadline))
