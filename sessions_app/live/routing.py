"""The routes of the sockets."""

from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from django.urls import path, re_path

from sessions_app.live.socket import ThreadSocket


class NoSuchSocket(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()


sockets: Any = URLRouter(
    [
        path("sessions/<str:name>/live", ThreadSocket.as_asgi()),
        re_path("", NoSuchSocket.as_asgi()),
    ]
)
