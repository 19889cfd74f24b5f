"""One thread per web process that notices when a watched session changes, and says so.

It reads the database rather than listening for appends, so it hears other processes too. A nudge
has no content: a lost or doubled one does no harm.
"""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from channels.layers import get_channel_layer
from django.db import DatabaseError, connection

from sessions_app.live.provisional import unfinished
from sessions_app.models import Session

logger = logging.getLogger(__name__)

POLL_SECONDS = {"sqlite": 0.025, "postgresql": 0.1}


def group_of(session_id: int) -> str:
    return f"session.{session_id}"


class Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._viewers: Counter[int] = Counter()
        self._loop: asyncio.AbstractEventLoop
        self.running = False

    @contextmanager
    def watching(self, session_id: int) -> Iterator[None]:
        """Nudge the session's group while this block runs. Enter it on the server's event loop."""
        with self._lock:
            self._loop = asyncio.get_running_loop()
            self._viewers[session_id] += 1
            if not self.running:
                self.running = True
                threading.Thread(target=self._run, name="watcher", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._viewers -= Counter([session_id])

    def _watched(self) -> frozenset[int]:
        with self._lock:
            self.running = bool(self._viewers)
            return frozenset(self._viewers)

    def _run(self) -> None:
        heads = _Heads()
        before: dict[int, object] = {}
        while watched := self._watched():
            try:
                now: dict[int, object] = {
                    pk: (seq, unfinished(pk)) for pk, seq in heads.of(watched).items()
                }
            except DatabaseError as error:
                logger.warning("Live pages cannot read the database: %s", error)
                connection.close()
                heads = _Heads()
                time.sleep(1)
                continue
            self._nudge([pk for pk in now if now[pk] != before.get(pk)])
            before = now
            time.sleep(POLL_SECONDS[connection.vendor])
        connection.close()

    def _nudge(self, session_ids: Collection[int]) -> None:
        # The in-memory layer is not thread-safe, so it is only ever touched on its own loop.
        for pk in session_ids:
            sending = get_channel_layer().group_send(group_of(pk), {"type": "nudge"})
            try:
                asyncio.run_coroutine_threadsafe(sending, self._loop)
            except RuntimeError:  # The server has stopped.
                sending.close()


class _Heads:
    """The last `seq` of some sessions. SQLite can say more cheaply that nothing was committed."""

    def __init__(self) -> None:
        self._read_at: object = None
        self._heads: dict[int, int] = {}

    def of(self, session_ids: frozenset[int]) -> dict[int, int]:
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                moment = (cursor.execute("PRAGMA data_version").fetchone(), session_ids)
            if moment == self._read_at:
                return self._heads
            self._read_at = moment
        self._heads = dict(Session.objects.filter(pk__in=session_ids).values_list("pk", "last_seq"))
        return self._heads


watcher = Watcher()
