"""The WebSocket behind an open thread. It only sends: every action is an HTTP request."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from autobahn.exception import Disconnected
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.http import parse_cookie
from django.http.request import split_domain_port, validate_host

from sessions_app.errors import Refusal
from sessions_app.live.viewer import Viewer
from sessions_app.live.watcher import group_of, watcher

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5.0
PAUSE_SECONDS = 0.08
"""After each message, so that a burst of events or tokens is drawn in a few."""
RELOAD = 4401
"""The close code for a page that can no longer be kept up to date."""
FAILED = 4500


class ThreadSocket(AsyncJsonWebsocketConsumer):
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._nudged = asyncio.Event()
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
        viewer = Viewer(cookie, self.scope["url_route"]["kwargs"]["name"], int(after))
        try:
            thread = await database_sync_to_async(viewer.open_thread, thread_sensitive=False)()
        except Refusal:
            await self.close()
            return
        await self.accept()
        self._feeding = asyncio.create_task(self._feed(viewer, thread.session.pk))

    async def receive(self, *args: Any, **kwargs: Any) -> None:
        """A page has nothing to say here."""

    async def nudge(self, message: dict[str, Any]) -> None:
        self._nudged.set()

    async def _feed(self, viewer: Viewer, session_id: int) -> None:
        group = group_of(session_id)
        try:
            with watcher.watching(session_id):
                await self._follow(viewer, group)
        except Refusal:
            await self.close(RELOAD)
        except Disconnected:
            pass  # The page left while a message was being drawn for it.
        except Exception:
            logger.exception("The live thread of %s failed.", viewer.session_name)
            await self.close(FAILED)
        finally:
            await self.channel_layer.group_discard(group, self.channel_name)

    async def _follow(self, viewer: Viewer, group: str) -> None:
        catch_up = database_sync_to_async(viewer.catch_up, thread_sensitive=False)
        nudged = False
        while True:
            # Membership of a group expires. Joining before reading leaves no event unannounced.
            await self.channel_layer.group_add(group, self.channel_name)
            self._nudged.clear()
            await self.send_json(await catch_up(thorough=not nudged))
            await asyncio.sleep(PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._nudged.wait()
            nudged = self._nudged.is_set()


def _is_own_page(headers: dict[str, str]) -> bool:
    """Browsers send cookies with a socket that any site opens, even one on another local port."""
    origin, host = headers.get("origin", "").lower(), headers.get("host", "").lower()
    if origin and origin == settings.HARNESS_PUBLIC_URL.lower():
        return True
    known = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return known and origin in (f"http://{host}", f"https://{host}")
