"""Waits for a person to act on a held request, with no thread and no query of its own."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.conf import settings

from agents_app.events import SettingsChanged
from agents_app.gateway import client as clients
from agents_app.gateway import holds
from agents_app.gateway.admit import Admitted
from agents_app.gateway.client import Client, in_thread
from agents_app.gateway.delivery import Sent
from agents_app.gateway.judging import Outcome, Wait, review
from sessions_app.db.failures import STORAGE_FAILURES
from sessions_app.db.prepared import current
from sessions_app.errors import Unavailable
from sessions_app.live.watcher import watcher
from sessions_app.log.payloads import SystemAction
from sessions_app.log.read import rows_of
from sessions_app.models import Session
from sessions_app.work.leases import winding_down

logger = logging.getLogger(__name__)

REVIEWS_AT_ONCE = 2
"""For each agent. Hundreds of holds may wake together, and new requests must not queue behind."""
_CONCERN_EVERY_HOLD = (SystemAction.event_type, SettingsChanged.event_type)
"""In an agent's main session: a pause has ended, say, or a rule has changed."""


class _Room:
    """One agent's holds in this process. They share one renewal and one watch on its session."""

    def __init__(self, main: Session) -> None:
        self.main = main
        self.main_changed = asyncio.Event()
        self.waiting: dict[asyncio.Event, int] = {}
        """From the event that wakes a hold to the key of its row."""
        self.reviewing = asyncio.Semaphore(REVIEWS_AT_ONCE)
        self.tasks = [asyncio.create_task(self._renew()), asyncio.create_task(self._follow())]

    def wake(self) -> None:
        for changed in self.waiting:
            changed.set()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(settings.HARNESS_LEASE_SECONDS / 4)
            try:
                await in_thread(holds.renew, list(self.waiting.values()))
            except Exception:
                logger.warning("Could not renew the held requests' leases.", exc_info=True)

    async def _follow(self) -> None:
        while await self.main_changed.wait():
            self.main_changed.clear()
            try:
                if await in_thread(self._has_news):
                    self.wake()
            except Exception:
                logger.warning("Could not look for news of held requests.", exc_info=True)
                self.wake()

    def _has_news(self) -> bool:
        seen, self.main = self.main.last_seq, current(Session, self.main.pk)
        return rows_of(self.main).filter(seq__gt=seen, event_type__in=_CONCERN_EVERY_HOLD).exists()


_rooms: dict[int, _Room] = {}
"""By the key of the agent's main session."""


async def wait_for_a_person(
    call: Admitted, client: Client, sent: Callable[[], Sent], keep_alive: Callable[[float], None]
) -> Outcome | None:
    """Return how the hold ended, or None if the client left. `keep_alive` gets the time waited."""
    assert call.held is not None
    began, main = time.monotonic(), await in_thread(lambda: call.agent.main_session)
    changed = asyncio.Event()
    client.on_hang_up = changed.set
    with (
        watcher.watching(call.session.pk, changed, patient=True),
        _in_room(main, call.held.pk, changed) as room,
    ):
        changed.set()
        while not client.has_hung_up:
            if winding_down.is_set():
                # First, or a client that names no session would come back as a stranger.
                await in_thread(holds.disconnect, call.held)
                raise Unavailable("The console is stopping. Send this again.", code="stopping")
            if changed.is_set():
                async with room.reviewing:
                    if client.has_hung_up or winding_down.is_set():
                        continue
                    changed.clear()
                    if outcome := await _ending(call, sent(), changed):
                        return outcome
            keep_alive(time.monotonic() - began)
            with suppress(TimeoutError):
                async with asyncio.timeout(clients.KEEP_ALIVE_SECONDS):
                    await changed.wait()
    return None


def wake_every_hold() -> None:
    """Have each one notice at once that the process is stopping. Call this on the event loop."""
    for room in _rooms.values():
        room.wake()


async def _ending(call: Admitted, sent: Sent, changed: asyncio.Event) -> Outcome | None:
    try:
        outcome = await in_thread(review, call, sent)
    except STORAGE_FAILURES:
        logger.exception("A held request could not be looked at, and waits on.")
        asyncio.get_running_loop().call_later(clients.KEEP_ALIVE_SECONDS, changed.set)
        return None
    return None if isinstance(outcome, Wait) else outcome


@contextmanager
def _in_room(main: Session, key: int, changed: asyncio.Event) -> Iterator[_Room]:
    room = _rooms[main.pk] = _rooms.get(main.pk) or _Room(main)
    room.waiting[changed] = key
    try:
        with watcher.watching(main.pk, room.main_changed, patient=True):
            yield room
    finally:
        del room.waiting[changed]
        if not room.waiting:
            del _rooms[main.pk]
            for task in room.tasks:
                task.cancel()
