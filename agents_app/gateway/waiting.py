"""Waits for a person to act on a held request, with no thread and no query of its own."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agents_app.gateway import client as clients
from agents_app.gateway import holds
from agents_app.gateway.admit import Admitted
from agents_app.gateway.client import Client, in_thread, start
from agents_app.gateway.delivery import Sent
from agents_app.gateway.judging import Outcome, Wait, review
from sessions_app.db.failures import STORAGE_FAILURES
from sessions_app.errors import Unavailable
from sessions_app.live.watcher import watcher
from sessions_app.work.leases import winding_down

logger = logging.getLogger(__name__)

_connected: Counter[int] = Counter()
"""The holds that this process's clients are waiting on."""
_renewing: set[asyncio.AbstractEventLoop] = set()


async def wait_for_a_person(
    call: Admitted, client: Client, sent: Callable[[], Sent], keep_alive: Callable[[float], None]
) -> Outcome | None:
    """Return how the hold ended, or None if the client left. `keep_alive` gets the time waited."""
    assert call.held is not None
    began, main = time.monotonic(), await in_thread(lambda: call.agent.main_session)
    changed = asyncio.Event()
    client.on_hang_up = changed.set
    # A decision is logged in the request's session, and the end of a pause may be in the agent's.
    with (
        watcher.watching(call.session.pk, changed),
        watcher.watching(main.pk, changed),
        _leasing(call.held.pk),
    ):
        changed.set()
        while not client.has_hung_up:
            if winding_down.is_set():
                raise Unavailable("The console is stopping. Send this again.", code="stopping")
            if changed.is_set():
                changed.clear()
                try:
                    if not isinstance(outcome := await in_thread(review, call, sent()), Wait):
                        return outcome
                except STORAGE_FAILURES:
                    logger.exception("A held request could not be looked at, and waits on.")
                    asyncio.get_running_loop().call_later(clients.KEEP_ALIVE_SECONDS, changed.set)
            keep_alive(time.monotonic() - began)
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), clients.KEEP_ALIVE_SECONDS)
    return None


@contextmanager
def _leasing(key: int) -> Iterator[None]:
    _connected[key] += 1
    if (loop := asyncio.get_running_loop()) not in _renewing:
        _renewing.add(loop)
        start(_keep_renewing(loop))
    try:
        yield
    finally:
        _connected[key] -= 1
        if not _connected[key]:
            del _connected[key]


async def _keep_renewing(loop: asyncio.AbstractEventLoop) -> None:
    try:
        while _connected:
            await asyncio.sleep(holds.LEASE.total_seconds() / 3)
            with suppress(*STORAGE_FAILURES):
                await in_thread(holds.renew, list(_connected))
    finally:
        _renewing.discard(loop)
