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

from django.db import connection

from sessions_app.live.partial_replies import unfinished

logger = logging.getLogger(__name__)

POLL_SECONDS = {"sqlite": 0.005, "postgresql": 0.02}
PATIENT_SECONDS_EACH = 0.0005
"""What each patient session adds to the time between their polls, so that more cost no more."""

_Viewers = dict[int, list[asyncio.Event]]


class Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._prompt: _Viewers = {}
        self._patient: _Viewers = {}
        self._loop: asyncio.AbstractEventLoop
        self.running = False

    @contextmanager
    def watching(
        self, session_id: int, changed: asyncio.Event | None = None, *, patient: bool = False
    ) -> Iterator[asyncio.Event]:
        """Yield an event that each change sets. Clear it before reading. Enter on the loop.

        A `patient` viewer hears a little later when there are hundreds, and so delays no page.
        """
        changed = changed or asyncio.Event()
        viewers = self._patient if patient else self._prompt
        with self._lock:
            self._loop = asyncio.get_running_loop()
            viewers.setdefault(session_id, []).append(changed)
            if not self.running:
                self.running = True
                threading.Thread(target=self._run, name="watcher", daemon=True).start()
        try:
            yield changed
        finally:
            with self._lock:
                viewers[session_id].remove(changed)
                if not viewers[session_id]:
                    del viewers[session_id]

    def _is_needed(self) -> bool:
        with self._lock:
            self.running = bool(self._prompt or self._patient)
            return self.running

    def _run(self) -> None:
        prompt, patient, patient_at = _Heads(), _Heads(), 0.0
        while self._is_needed():
            try:
                self._poll(self._prompt, prompt)
                if time.monotonic() >= patient_at:
                    self._poll(self._patient, patient)
                    patient_at = time.monotonic() + PATIENT_SECONDS_EACH * len(self._patient)
            except Exception as error:
                logger.warning("Live pages cannot read the database: %r", error)
                connection.close()
                prompt.read_at = patient.read_at = None
                time.sleep(1)
            time.sleep(POLL_SECONDS[connection.vendor])
        connection.close()

    def _poll(self, viewers: _Viewers, heads: "_Heads") -> None:
        with self._lock:
            watched = frozenset(viewers)
        if changed := heads.changed(watched):
            with suppress(RuntimeError):  # The server has stopped.
                self._loop.call_soon_threadsafe(_nudge, viewers, changed)


def _nudge(viewers: _Viewers, session_ids: Collection[int]) -> None:
    for pk in session_ids:
        for changed in viewers.get(pk, []):
            changed.set()


class _Heads:
    """The last `seq` of some sessions. SQLite can say more cheaply that nothing was committed."""

    def __init__(self) -> None:
        self.read_at: object = None
        self._seqs: dict[int, int] = {}
        self._before: dict[int, object] = {}

    def changed(self, session_ids: frozenset[int]) -> list[int]:
        """Return those that are new, have grown, or have more of a reply since the last call."""
        seqs = self._read(session_ids) if session_ids else {}
        before, self._before = self._before, {pk: (seq, unfinished(pk)) for pk, seq in seqs.items()}
        return [pk for pk, now in self._before.items() if now != before.get(pk)]

    def _read(self, session_ids: frozenset[int]) -> dict[int, int]:
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                moment = (cursor.execute("PRAGMA data_version").fetchone(), session_ids)
            if moment == self.read_at:
                return self._seqs
            self.read_at = moment
        listed = ", ".join(f"{pk:d}" for pk in session_ids)
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT id, last_seq FROM session WHERE id IN ({listed})")
            self._seqs = dict(cursor.fetchall())
        return self._seqs


watcher = Watcher()
