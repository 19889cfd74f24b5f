"""Daphne, taught to refuse a body early, to wait for readers, and to finish before it stops.

Left alone it stores the whole of any body, from anyone, before the application sees the request,
and the whole of any answer that is not being read.
Importing this module installs Twisted's reactor.
"""

import asyncio
import logging
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import daphne.server
from channels.db import database_sync_to_async
from daphne.http_protocol import HTTPFactory, WebRequest
from django.core.signals import request_started
from django.db import close_old_connections, reset_queries

from agents_app.gateway.views import PREFIX as GATEWAY
from agents_app.gateway.waiting import wake_every_hold
from harness_site.http import body_limits, open_files
from harness_site.http.back_pressure import FlowControl
from sessions_app.db.failures import STORAGE_FAILURES, as_refusal
from sessions_app.errors import Refusal
from sessions_app.work.leases import winding_down

logger = logging.getLogger(__name__)

LINGER_SECONDS = 30
"""Many clients read no answer until they have sent everything, so the rest is read and dropped."""


class Server(daphne.server.Server):
    def run(self) -> None:
        open_files.raise_limit()
        # Each request would wait for a thread to tidy a connection that no view of ours uses.
        request_started.disconnect(reset_queries)
        request_started.disconnect(close_old_connections)
        super().run()

    def listen_success(self, port: Any) -> None:
        port.factory = _Factory(self)
        self._port = port
        super().listen_success(port)

    async def handle_reply(self, protocol: Any, message: Any) -> None:
        await FlowControl.wait_for_room(protocol.transport)
        await super().handle_reply(protocol, message)

    def has_room_for(self, path: str) -> bool:
        is_long_lived = path.startswith(GATEWAY) or path.endswith("/stream")
        most = open_files.most_requests(is_long_lived=is_long_lived)
        if len(self.connections) <= most:  # Those that have ended stay listed for a second.
            return True
        return sum("disconnected" not in each for each in self.connections.values()) <= most

    def stop_accepting(self) -> None:
        """Stop listening for connections, and send held requests away. Any thread may call this."""
        daphne.server.twisted_loop.call_soon_threadsafe(self._port.stopListening)
        daphne.server.twisted_loop.call_soon_threadsafe(wake_every_hold)

    def is_answering(self) -> bool:
        """Whether a request is under way. Sockets and streams never end, so they do not count."""
        return any(
            isinstance(request, _Request)
            and "disconnected" not in details
            and not (request.path or b"").endswith(b"/stream")
            for request, details in self.connections.copy().items()
        )


class _Factory(HTTPFactory):
    def buildProtocol(self, address: Any) -> Any:
        protocol = super().buildProtocol(address)
        protocol.requestFactory = _Request
        return protocol


class _Request(WebRequest):
    content: Any

    def __init__(self, *arguments: Any) -> None:
        # Django parses forms. Twisted would parse them first, in memory and on the event loop.
        super().__init__(*arguments, parsePOSTFormSubmission=False)
        FlowControl.install(self.channel)
        self._received = 0
        self._is_settled = False
        """Whether it has been refused, or handed to the application."""
        self._vetting: asyncio.Task[None] | None = None

    def gotLength(self, length: int | None) -> None:
        headers = self.requestHeaders.getAllRawHeaders()
        self._head = body_limits.RequestHead.of(self.channel._path, headers)
        if not self.server.has_room_for(self._head.path):
            self._refuse(open_files.TooManyConnections())
        elif length != 0:
            self._expect(length or 0)
        try:
            super().gotLength(0 if self._is_settled else length)
        except OSError as failure:
            self._fail(failure)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        self._expect(self._received)
        if not self._is_settled:
            try:
                self.content.write(data)
                self.content.flush()
            except OSError as failure:
                self._fail(failure)

    def requestReceived(self, *request_line: bytes) -> None:
        if self._is_settled:
            self.channel.loseConnection()
        else:
            self._is_settled = True
            if winding_down.is_set():
                self.channel.persistent = False
                self.setHeader(b"Connection", b"close")
            if request_line[1].startswith(GATEWAY.encode()):
                # The gateway has no sockets. Its 426 tells a client to fall back to HTTP.
                self.requestHeaders.removeHeader(b"Upgrade")
            super().requestReceived(*request_line)

    def _expect(self, size: int) -> None:
        if self._is_settled:
            return
        try:
            body_limits.check_size(self._head, size)
        except Refusal as refusal:
            self._refuse(refusal)
        else:
            if size > body_limits.MAX_ANONYMOUS_BYTES and self._vetting is None:
                self.transport.pauseProducing()
                self._vetting = asyncio.get_event_loop().create_task(self._vet(self.transport))

    async def _vet(self, transport: Any) -> None:
        try:
            await database_sync_to_async(body_limits.check_sender, thread_sensitive=False)(
                self._head
            )
        except Refusal as refusal:
            self._refuse(refusal)
        except STORAGE_FAILURES as failure:
            self._fail(failure)
        finally:
            transport.resumeProducing()

    def _fail(self, failure: BaseException) -> None:
        logger.error("The body of a request could not be taken in: %s", failure)
        self._refuse(as_refusal(failure))

    def _refuse(self, refusal: Refusal) -> None:
        if self._is_settled or self.channel is None:
            return
        self._is_settled = True
        self.requestHeaders.removeHeader(b"Expect")  # Or Twisted would ask for the body.
        if self.content is not None:
            content, self.content = self.content, None
            with suppress(OSError):
                content.close()

        response = body_limits.answer(self._head, refusal)
        response["Content-Length"] = len(response.content)
        response["Connection"] = "close"
        status = HTTPStatus(response.status_code)
        self.transport.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode())
        self.transport.write(response.serialize())
        asyncio.get_event_loop().call_later(LINGER_SECONDS, self.transport.abortConnection)
