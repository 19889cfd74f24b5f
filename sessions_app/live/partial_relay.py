"""Carries replies that are still being written between processes, over the channel layer.

Only masked text leaves a process, and Redis stores none of it. A reply is sent again and again
while it lasts, so one that is no longer heard of has ended, however its writer fared.
"""

import asyncio
import logging
import threading
import time
from typing import Any

from channels.layers import get_channel_layer

from sessions_app.live import partial_replies

logger = logging.getLogger(__name__)

LAYER = "replies"
GROUP = "replies"
SEND_SECONDS = 0.1
REPEAT_SECONDS = 1
REST_SECONDS = 1


def start_relay(*, listening: bool) -> None:
    """Start the relay's thread, unless the console is embedded and so has no channel layer."""
    if layer := get_channel_layer(LAYER):
        relaying = _relay(layer, listening)
        threading.Thread(target=asyncio.run, args=(relaying,), name="relay", daemon=True).start()


async def _relay(layer: Any, listening: bool) -> None:
    while True:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_send(layer))
                if listening:
                    tasks.create_task(_listen(layer))
        except ExceptionGroup as failures:
            logger.error("Unfinished replies are not relayed.", exc_info=failures.exceptions[0])
        await asyncio.sleep(REST_SECONDS)


async def _send(layer: Any) -> None:
    sent: dict[int, partial_replies.Unfinished] = {}
    repeated_at = 0.0
    while True:
        replies = partial_replies.written_here()
        if repeating := time.monotonic() - repeated_at > REPEAT_SECONDS:
            repeated_at = time.monotonic()
        texts = [(pk, "") for pk in sent.keys() - replies.keys()]
        texts += [(pk, r.text) for pk, r in replies.items() if repeating or r is not sent.get(pk)]
        if texts:
            await layer.group_send(GROUP, {"type": "replies", "texts": texts})
        sent = replies
        await asyncio.sleep(SEND_SECONDS)


async def _listen(layer: Any) -> None:
    channel = await layer.new_channel()
    try:
        await layer.group_add(GROUP, channel)
        while True:
            partial_replies.hear(dict((await layer.receive(channel))["texts"]))
    finally:
        await layer.group_discard(GROUP, channel)
