"""The WebSocket behind an open thread. It only sends: every action is an HTTP request."""

import asyncio
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http import parse_cookie
from django.http.request import split_domain_port, validate_host

from sessions_app.errors import Refusal
from sessions_app.live.audience import joining
from sessions_app.live.viewer import Message, Viewer
from sessions_app.values import dumps

RELOAD = 4401
"""The close code for a page that can no longer be kept up to date."""
FAILED = 4500
MAX_WHOLE_BYTES = 1_000_000
"""Servers and proxies limit a message, Daphne to 1 MiB. A longer one is sent in parts."""
PART_CHARS = 100_000


class ThreadSocket(AsyncWebsocketConsumer):
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._feeding: asyncio.Task[None] | None = None
        try:
            await super().__call__(scope, receive, send)
        finally:
            if self._feeding:
                self._feeding.cancel()
                await asyncio.wait([self._feeding])

    async def connect(self) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in self.scope["headers"]}
        after = parse_qs(self.scope["query_string"].decode("latin-1")).get("after", [""])[0]
        if not _is_own_page(headers) or not re.fullmatch(r"[0-9]{1,18}", after):
            await self.close()
            return
        cookie = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME, "")
        admit = database_sync_to_async(Viewer.admit, thread_sensitive=False)
        try:
            viewer = await admit(cookie, self.scope["url_route"]["kwargs"]["name"], int(after))
        except Refusal:
            await self.close()
            return
        await self.accept()
        self._feeding = asyncio.create_task(self._feed(viewer))

    async def receive(self, *args: Any, **kwargs: Any) -> None:
        """Ignore whatever the page sends."""

    async def _feed(self, viewer: Viewer) -> None:
        with joining(viewer) as inbox:
            while not isinstance(message := await inbox.get(), Exception):
                for text in _texts_of(message):
                    if not await self._passes_on({"type": "websocket.send", "text": text}):
                        return
        code = RELOAD if isinstance(message, Refusal) else FAILED
        await self._passes_on({"type": "websocket.close", "code": code})

    async def _passes_on(self, message: dict[str, Any]) -> bool:
        try:
            await self.base_send(message)
        except Exception:  # The page has just left. Each server has an error of its own for that.
            return False
        return True


def _texts_of(message: Message) -> Iterator[str]:
    """Yield the message as JSON or, if that is too long, parts of it for the page to join."""
    text = dumps(message)
    if len(text.encode()) <= MAX_WHOLE_BYTES:
        yield text
        return
    for start in range(0, len(text), PART_CHARS):
        end = start + PART_CHARS
        yield dumps({"part": text[start:end], "more": end < len(text)})


def _is_own_page(headers: dict[str, str]) -> bool:
    """Whether our own page opened the socket. Browsers send cookies whichever site opens it."""
    origin, host = headers.get("origin", "").lower(), headers.get("host", "").lower()
    if origin and origin == settings.HARNESS_PUBLIC_URL.lower():
        return True
    known = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return known and origin in (f"http://{host}", f"https://{host}")
