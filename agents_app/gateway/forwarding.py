"""Sends one request to the model, once, and hands the client what it may have as that arrives."""

import asyncio
import json
import time
from contextlib import suppress
from itertools import count

import httpx2
from django.http import HttpResponse

from agents_app.gateway import upstream
from agents_app.gateway.admit import Admitted
from agents_app.gateway.client import KEEP_ALIVE_SECONDS, Client
from agents_app.gateway.errors import error_response
from agents_app.gateway.reply import NONSENSE, UpstreamReply
from sessions_app.errors import ModelError
from sessions_app.live import partial_replies
from sessions_app.llm import transport
from sessions_app.llm.diagnosis import diagnose
from sessions_app.llm.errors import TransientError
from sessions_app.llm.replies import answer_so_far
from sessions_app.llm.sse import DONE, EventSplitter, data_of
from sessions_app.llm.writer import ReplyWriter
from sessions_app.values import JsonObject

USAGE_WAIT_SECONDS = 5
"""How long the end of a reply is held back for a server that finishes but does not close."""
SHOW_EVERY_SECONDS = 0.05
FIRST_CHUNKS = 12
"""After each of these the event loop gets a turn, or a burst would hold up its own first words."""


class Forwarding:
    """Unless the reply `is_judged`, its bytes pass unchanged. Its end waits until it is logged."""

    def __init__(
        self, call: Admitted, client: Client, writer: ReplyWriter, *, is_judged: bool
    ) -> None:
        self.call = call
        self.client = client
        self.writer = writer
        self.is_judged = is_judged
        request = call.request
        self.answer = UpstreamReply(call.connection, request.parameters.get("n"), request.protocol)
        self.headers: dict[str, str] = {}
        self.latency_ms = 0
        # What the client is sent only after the call is logged: one of these three.
        self.document: HttpResponse | None = None
        self.ending: list[bytes] = []
        self.trouble: tuple[int, ModelError] | None = None
        self._quiet_until = time.monotonic() + KEEP_ALIVE_SECONDS
        self._clock: asyncio.Timeout | None = None
        self._showing: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        started, limit = time.monotonic(), self.call.connection.spec.timeout
        self.client.on_hang_up = lambda: self._stop_within(0)
        try:
            async with asyncio.timeout(0 if self.client.has_hung_up else limit) as self._clock:
                await self._exchange()
        except TimeoutError:
            late = f"No complete reply came within {limit:g} s (timeout)."
            gone = "The client hung up before the reply was complete."
            self._break_off(504, TransientError(gone if self.client.has_hung_up else late))
        except ModelError as error:
            self._break_off(504 if isinstance(error.__cause__, httpx2.ReadTimeout) else 502, error)
        finally:
            self._clock = None
            if self._showing:
                self._showing.cancel()
        if self.is_judged and len(self.answer.choices) > 1:
            self.answer.fail(ModelError("The reply has a further choice, which cannot be judged."))
        self.latency_ms = round((time.monotonic() - started) * 1000)

    def failure(self) -> tuple[HttpResponse, JsonObject | None]:
        """Return why the call failed: as a response, and as the server's own end to a stream."""
        status, error = self.trouble or (502, self.answer.error)
        message, own = str(error), self.answer.error_body
        if own and self._may_quote_a_call(own):
            message, own = upstream.FAILED_IN_A_CALL, upstream.without_words(own)
        elif own:
            own = {"error": upstream.error_of(own)}
        may_pass, protocol = isinstance(error, TransientError), self.call.request.protocol
        return error_response(status, message, retry=may_pass, protocol=protocol), own

    def _may_quote_a_call(self, error: JsonObject) -> bool:
        is_unwatched = self.answer.streamed and not self.client.is_streaming
        may_have_begun = self.writer.is_holding_back or is_unwatched
        return self.is_judged and (may_have_begun or upstream.quotes_a_call(error))

    async def _exchange(self) -> None:
        call, request = self.call, self.call.request
        sender = call.route.sender if call.route else call.connection
        path = upstream.with_query(request.protocol.path, request.caller.query)
        headers = call.route.headers if call.route else None
        async with transport.post(sender, call.body, path=path, headers=headers) as response:
            if 300 <= response.status_code < 400:
                raise diagnose(call.connection, response.status_code, "", {})
            self.headers = upstream.headers_for_client(response)
            if transport.is_stream(response):
                await self._read_stream(response)
            else:
                await self._read_document(response)

    async def _read_document(self, response: httpx2.Response) -> None:
        connection, content = self.call.connection, await response.aread()
        if response.is_success:
            self.answer.read_document(content)
        else:
            content = upstream.without_key(connection, content)
            text = content.decode(errors="replace")
            self.answer.fail(diagnose(connection, response.status_code, text, response.headers))
            with suppress(ValueError, RecursionError, AttributeError):
                self.answer.error_body = self.answer.first.error_in(json.loads(text))
            if (error := self.answer.error_body) and self._may_quote_a_call(error):
                content = json.dumps(upstream.without_words(error)).encode()
        if not (self.is_judged and response.is_success):
            self.document = HttpResponse(content, status=response.status_code, headers=self.headers)

    async def _read_stream(self, response: httpx2.Response) -> None:
        if self.call.request.is_streamed or not self.is_judged:
            self.client.open_stream(self.headers)
        self.answer.streamed = True
        splitter, chunks = EventSplitter(), count()
        async for chunk in response.aiter_bytes():
            self.client.send(b"".join([self._read_event(event) for event in splitter.feed(chunk)]))
            if self._showing is None and not self.call.event.payload.get("line"):
                self._showing = asyncio.get_running_loop().call_later(
                    SHOW_EVERY_SECONDS, self._show
                )
            if next(chunks) < FIRST_CHUNKS:
                await asyncio.sleep(0)
            await self.client.wait_for_room()
        # A server may ignore `n`, and may leave its last event unterminated.
        self.answer.expected = 1
        if data_of(rest := bytes(splitter.rest)) == DONE or self.answer.is_complete:
            self._read_event(rest)
        if not self.answer.is_complete:
            raise TransientError("The stream ended before the reply was complete.")

    def _read_event(self, event: bytes) -> bytes:
        """Return what the client may have of it now."""
        self.answer.read_event(event)
        if self.answer.is_complete:
            self._stop_within(USAGE_WAIT_SECONDS)
        return self._relayed() if self.is_judged else self._passed(event)

    def _relayed(self) -> bytes:
        if self.client.is_streaming and not self.answer.error:
            try:
                events = self.writer.relay(self.answer.event)
                return self.writer.encode(events) or self._sign_of_life()
            except NONSENSE as error:
                self.answer.fail_on(error)
        return b""

    def _passed(self, event: bytes) -> bytes:
        if not self.writer.passes(self.answer.event):
            return b""
        if self.answer.error:
            event = upstream.without_key(self.call.connection, event)
        if self.ending or self.answer.is_complete:
            self.ending.append(event)
            return b""
        return event

    def _sign_of_life(self) -> bytes:
        """Keep the client waiting while the model writes a long call, which is held back."""
        if time.monotonic() < self._quiet_until:
            return b""
        self._quiet_until = time.monotonic() + KEEP_ALIVE_SECONDS
        return self.writer.encode(self.writer.keep_alive(visibly=False))

    def _show(self) -> None:
        self._showing = None
        partial_replies.publish(self.call.session, answer_so_far(self.answer.first.text))

    def _break_off(self, status: int, error: ModelError) -> None:
        """Note a failure, unless the server has said why the reply ended."""
        if not self.answer.is_complete:
            self.answer.fail(error)
            self.trouble = status, error

    def _stop_within(self, seconds: float) -> None:
        if self._clock and not self._clock.expired():
            deadline = asyncio.get_running_loop().time() + seconds
            self._clock.reschedule(min(deadline, self._clock.when() or deadline))
