"""Lets a thread read a model's answer as it arrives, and hang up at any moment.

A thread that is blocked on a socket cannot be interrupted, but a task can. So requests run on one
background event loop, and hand what they read to their callers through a queue.
"""

import asyncio
import os
import queue
import threading
from collections.abc import Generator
from concurrent.futures import wait
from dataclasses import dataclass
from functools import cache

from sessions_app.llm.diagnosis import diagnose
from sessions_app.llm.event_loop import start_event_loop
from sessions_app.llm.spec import Connection
from sessions_app.llm.sse import EventSplitter, data_of
from sessions_app.llm.transport import is_stream, post

TICK_SECONDS = 0.25
GATHER_SECONDS = 0.1
"""Waking a thread costs more than reading a chunk, so chunks are left to gather for this long."""


@dataclass(frozen=True, slots=True)
class Received:
    text: str
    whole: bool = False
    """True for a complete response, False for one event of a stream."""


def exchange(connection: Connection, body: bytes) -> Generator[Received | None, None, None]:
    """Yield what the server sends, and None for each tick of silence. Closing it hangs up."""
    inbox: queue.SimpleQueue[Received | None] = queue.SimpleQueue()
    task = asyncio.run_coroutine_threadsafe(_receive(connection, body, inbox), _event_loop())
    task.add_done_callback(lambda _: inbox.put(None))
    try:
        while True:
            try:
                received = inbox.get(timeout=TICK_SECONDS)
            except queue.Empty:
                yield None
                continue
            if received is None:
                break
            yield received
            if inbox.empty():
                wait([task], GATHER_SECONDS)
        task.result()
    finally:
        task.cancel()


async def _receive(
    connection: Connection, body: bytes, inbox: queue.SimpleQueue[Received | None]
) -> None:
    async with post(connection, body) as response:
        if is_stream(response):
            splitter = EventSplitter()
            async for chunk in response.aiter_bytes():
                for event in splitter.feed(chunk):
                    if data := data_of(event):
                        inbox.put(Received(data))
            return
        await response.aread()
        if not response.is_success:
            raise diagnose(connection, response.status_code, response.text, response.headers)
        inbox.put(Received(response.text, whole=True))


_starting = threading.Lock()


def _event_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _event_loop_of(os.getpid())


@cache
def _event_loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Start one loop for each process, since a forked worker does not inherit the thread."""
    return start_event_loop()
