"""The scheduler: queues what has come due, and dispatches it until a worker claims it."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from agents_app.oversight.notifications import keep_heartbeat
from agents_app.runs.queue import runnable, sessions_in_mid_run
from agents_app.triggers.schedule import queue_due_runs, undo_clock_jump
from harness_site.processes.queues import QueueWatch
from harness_site.redaction.expiry import schedule_expiry
from sessions_app.archiving.schedule import schedule_archiving
from sessions_app.db.prepared import prepared
from sessions_app.models import Leased
from sessions_app.work.dispatch import RUNS, dispatch_task
from sessions_app.work.jobs import LANE_TASKS, follow_logs, jobs_of
from sessions_app.work.leases import claimable, winding_down
from sessions_app.work.stalls import watch_for_stalls

logger = logging.getLogger(__name__)

CLOCK_CHECK_SECONDS = 30
TICK_SECONDS = 0.5
REDISPATCH_SECONDS = 3


class Scheduler:
    """Sweeps twice a second. Any number may run at once: each change is guarded by its row."""

    roles = ("beat",)

    def __init__(self) -> None:
        self._dispatched: dict[tuple[str, object, int], float] = {}
        self._stages = (
            keep_heartbeat,
            schedule_archiving,
            _every(CLOCK_CHECK_SECONDS, schedule_expiry),
            _every(CLOCK_CHECK_SECONDS, undo_clock_jump),
            queue_due_runs,
            _follow_logs,
            _every(settings.HARNESS_OVERDUE_SECONDS / 4, QueueWatch().look),
            self._dispatch_due,
        )
        self._ticking = threading.Lock()
        self._queues = [
            *((task, lane.queue, _due_among(jobs_of(lane))) for lane, task in LANE_TASKS.items()),
            ("advance_run", RUNS, _due_among(runnable())),
        ]

    def run(self, ready: threading.Event) -> None:
        threading.Thread(target=watch_for_stalls, name="stalls", daemon=True).start()
        ready.set()
        while not winding_down.is_set():
            with self._ticking:
                self.tick()
            winding_down.wait(TICK_SECONDS)

    def wind_down(self) -> None:
        self._ticking.acquire()

    def tick(self) -> None:
        for stage in self._stages:
            try:
                stage()
            except Exception:
                logger.exception("A part of the scheduler's sweep failed; it will try again.")
                connection.close()

    def _dispatch_due(self) -> None:
        recently = time.monotonic() - REDISPATCH_SECONDS
        self._dispatched = {key: when for key, when in self._dispatched.items() if when > recently}
        for task, queue, due in self._queues:
            for row in due(timezone.now()):
                if (key := (task, row.pk, row.generation)) not in self._dispatched:
                    dispatch_task(task, row.pk, queue)
                    self._dispatched[key] = time.monotonic()


def _every(seconds: float, function: Callable[[], None]) -> Callable[[], None]:
    next_at = 0.0

    def stage() -> None:
        nonlocal next_at
        if time.monotonic() >= next_at:
            next_at = time.monotonic() + seconds
            function()

    return stage


def _follow_logs() -> None:
    follow_logs(put_off=sessions_in_mid_run())


def _due_among(rows: QuerySet[Any]) -> Callable[[datetime], list[Leased]]:
    """What has found no room comes last, so that no amount of it hides other work."""
    in_order = rows.order_by("waiting_for", "due_at").only("generation")
    return prepared(lambda now: claimable(in_order, now)[:500])
