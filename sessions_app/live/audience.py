"""The pages that have one session open in this process. One task keeps them all up to date."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from channels.db import database_sync_to_async

from sessions_app.live.viewer import Message, Viewer, catch_up
from sessions_app.live.watcher import watcher
from sessions_app.log.tail_cache import TailCache

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5.0
REGIONS_SECONDS, REGIONS_SECONDS_PER_VIEWER = 0.4, 0.005
"""What stands around a thread costs the most to draw and send, so it follows the rows by this."""
BURST, BURST_SECONDS = 6, 0.4
"""At most so many messages in so long, so that a flood of events or tokens is drawn in a few."""

_audiences: dict[int, "_Audience"] = {}
_catch_up = database_sync_to_async(catch_up, thread_sensitive=False)


class Inbox:
    """Holds a viewer's next message. Nothing more is drawn for it until that has been taken."""

    def __init__(self, nudge: Callable[[], None]) -> None:
        self._queue: asyncio.Queue[Message | Exception] = asyncio.Queue(1)
        self._nudge = nudge
        self._was_passed_over = False

    def offer_turn(self) -> bool:
        """Return whether there is room. If not, the audience is nudged as soon as there is."""
        self._was_passed_over = self._queue.full()
        return not self._was_passed_over

    def put(self, message: Message | Exception) -> None:
        self._queue.put_nowait(message)

    async def get(self) -> Message | Exception:
        message = await self._queue.get()
        if self._was_passed_over:
            self._nudge()
        return message


@contextmanager
def joining(viewer: Viewer) -> Iterator[Inbox]:
    """Add a viewer, and yield its inbox, which an exception ends. Enter on the event loop."""
    pk = viewer.session.pk
    audience = _audiences[pk] = _audiences.get(pk) or _Audience(pk)
    try:
        yield audience.seat(viewer)
    finally:
        audience.seats.pop(viewer, None)
        if not audience.seats and _audiences.get(pk) is audience:
            _audiences.pop(pk).task.cancel()


class _Audience:
    def __init__(self, session_id: int) -> None:
        self.seats: dict[Viewer, Inbox] = {}
        self.task = asyncio.create_task(self._follow(session_id))
        self._changed = asyncio.Event()
        self._tail = TailCache()
        self._sent_at: deque[float] = deque([0.0] * BURST, BURST)

    def seat(self, viewer: Viewer) -> Inbox:
        self.seats[viewer] = Inbox(lambda: self._changed.set())
        self._changed.set()
        return self.seats[viewer]

    async def _follow(self, session_id: int) -> None:
        """Send news at each change. Regions show more than the log, so heartbeats redraw them."""
        with watcher.watching(session_id) as self._changed:
            self._changed.set()
            regions_due = time.monotonic() + HEARTBEAT_SECONDS
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(regions_due - time.monotonic()):
                        await self._changed.wait()
                if time.monotonic() >= regions_due:
                    await self._send(regions=True)
                    regions_due = time.monotonic() + HEARTBEAT_SECONDS
                elif await self._send(regions=False):
                    lag = REGIONS_SECONDS + REGIONS_SECONDS_PER_VIEWER * len(self.seats)
                    regions_due = min(regions_due, time.monotonic() + lag)

    async def _send(self, *, regions: bool) -> bool:
        """Send each viewer what it lacks, and return whether anyone's regions are out of date."""
        await asyncio.sleep(self._sent_at[0] + BURST_SECONDS - time.monotonic())
        self._sent_at.append(time.monotonic())
        self._changed.clear()
        if not (viewers := [viewer for viewer, inbox in self.seats.items() if inbox.offer_turn()]):
            return False
        try:
            messages = await _catch_up(viewers, self._tail, regions=regions)
        except Exception as error:
            logger.exception("The live thread of %s failed.", viewers[0].session.name)
            messages = dict.fromkeys(viewers, error)

        is_stale = False
        for viewer, message in messages.items():
            if viewer not in self.seats:
                continue
            if isinstance(message, Exception):
                self.seats.pop(viewer).put(message)
            elif regions or message.keys() != {"cursor"} or not viewer.regions:
                self.seats[viewer].put(message)
                is_stale |= "pieces" in message or not viewer.regions
        return is_stale
