"""Makes an answer wait for its reader, and drops a reader who has stopped reading."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

STALL_SECONDS = 60
UNSENT_BYTES = 128 * 1024
"""What the kernel queues. With its usual megabytes, a slow reader would look like a stalled one."""


class FlowControl:
    """The producer that Twisted pauses while a connection's send buffer is full."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._deadline: asyncio.TimerHandle | None = None
        with suppress(AttributeError, OSError):  # Not every system has the option.
            transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)

    @classmethod
    def install(cls, channel: Any) -> None:
        """Give a connection its one instance, which also serves a WebSocket that it becomes."""
        if not hasattr(channel.transport, "flow_control"):
            channel.transport.flow_control = cls(channel.transport)
            channel.registerProducer(channel.transport.flow_control, True)

    @staticmethod
    async def wait_for_room(transport: Any) -> None:
        if flow_control := getattr(transport, "flow_control", None):
            await flow_control._has_room.wait()

    def pauseProducing(self) -> None:
        if self._deadline is None:
            self._has_room.clear()
            drop = self._transport.abortConnection
            self._deadline = asyncio.get_event_loop().call_later(STALL_SECONDS, drop)

    def resumeProducing(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None
        self._has_room.set()

    def stopProducing(self) -> None:
        self.resumeProducing()
