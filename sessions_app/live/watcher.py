"""One thread per web process that notices when a watched session changes, and says so.

It reads the database rather than listening for appends, so it hears every process, costs an append
nothing, and needs no Redis. A nudge has no content: a lost or doubled one does no harm.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from django.db import DatabaseError, InterfaceError, connection

from sessions_app.live.partial_replies import unfinished

logger = logging.getLogger(__name__)

POLL_SECONDS = {"sqlite": 0.005, "postgresql": 0.02}


class Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._viewers: dict[int, list[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop
        self.running = False

    @contextmanager
    def watching(
        self, session_id: int, changed: asyncio.Event | None = None
    ) -> Iterator[asyncio.Event]:
        """Yield an event that each change sets. Clear it before reading. Enter on the loop."""
        changed = changed or asyncio.Event()
        with self._lock:
            self._loop = asyncio.get_running_loop()
            self._viewers.setdefault(session_id, []).append(changed)
            if not self.running:
                self.running = True
                threading.Thread(target=self._run, name="watcher", daemon=True).start()
        try:
            yield changed
        finally:
            with self._lock:
                self._viewers[session_id].remove(changed)
                if not self._viewers[session_id]:
                    del self._viewers[session_id]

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
            except (DatabaseError, InterfaceError) as error:
                logger.warning("Live pages cannot read the database: %s", error)
                connection.close()
                heads = _Heads()
                time.sleep(1)
                continue
            if changed := [pk for pk in now if now[pk] != before.get(pk)]:
                with suppress(RuntimeError):  # The server has stopped.
                    self._loop.call_soon_threadsafe(self._nudge, changed)
            before = now
            time.sleep(POLL_SECONDS[connection.vendor])
        connection.close()

    def _nudge(self, session_ids: Collection[int]) -> None:
        for pk in session_ids:
            for changed in self._viewers.get(pk, []):
                changed.set()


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
        listed = ", ".join(f"{pk:d}" for pk in session_ids)
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT id, last_seq FROM session WHERE id IN ({listed})")
            self._heads = dict(cursor.fetchall())
        return self._heads


watcher = Watcher()
