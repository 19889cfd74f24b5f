"""The background event loop on which every model call of a process runs."""

import asyncio
import selectors
import threading
import time
from typing import Any

REST_SECONDS_PER_STREAM = 0.003
MAX_REST_SECONDS = 0.05


def start_event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop(_Unhurried())
    threading.Thread(target=loop.run_forever, name="model-calls", daemon=True).start()
    return loop


class _Unhurried(selectors.DefaultSelector):
    """Waits a moment before each poll, as reading several chunks costs little more than one.

    The fewer the streams, the shorter the wait, since there is then CPU to spare.
    """

    def select(self, timeout: float | None = None) -> Any:
        streams = len(self.get_map()) - 1  # The loop has a socket of its own.
        if streams > 1 and timeout != 0:
            time.sleep(min(streams * REST_SECONDS_PER_STREAM, MAX_REST_SECONDS))
        return super().select(timeout)
