"""The sweep: queues what has come due, and offers it to the workers until one takes it."""

import logging
import threading
import time

from django.db import connection
from django.db.models import QuerySet

from agents_app.oversight.notifications import keep_heartbeat
from agents_app.runs import runnable
from agents_app.schedule import queue_due_runs
from sessions_app.archiving.schedule import schedule_archiving
from sessions_app.models import Leased
from sessions_app.work.jobs import TASKS, follow_logs, jobs_in
from sessions_app.work.leases import claimable, winding_down
from sessions_app.work.offers import RUNS, offer

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.5
OFFER_AGAIN_SECONDS = 3


class Scheduler:
    """Any number may run at once, since each change that one makes is guarded by its row."""

    roles = ("beat",)

    def __init__(self) -> None:
        self._offered: dict[tuple[str, object, int], float] = {}
        self._ticking = threading.Lock()

    def run(self, ready: threading.Event) -> None:
        ready.set()
        while not winding_down.is_set():
            with self._ticking:
                self.tick()
            winding_down.wait(TICK_SECONDS)

    def wind_down(self) -> None:
        self._ticking.acquire()

    def tick(self) -> None:
        queuing = (keep_heartbeat, schedule_archiving, queue_due_runs, follow_logs)
        for stage in (*queuing, self._offer_what_is_due):
            try:
                stage()
            except Exception:
                logger.exception("A part of the scheduler's sweep failed; it will try again.")
                connection.close()

    def _offer_what_is_due(self) -> None:
        recently = time.monotonic() - OFFER_AGAIN_SECONDS
        self._offered = {key: when for key, when in self._offered.items() if when > recently}
        self._offer("advance_run", runnable(), RUNS)
        for queue, task in TASKS.items():
            self._offer(task, jobs_in(queue), queue)

    def _offer(self, task: str, rows: QuerySet[Leased], queue: str) -> None:
        for pk, generation in (
            claimable(rows).order_by("due_at").values_list("pk", "generation")[:500]
        ):
            if (key := (task, pk, generation)) not in self._offered:
                offer(task, pk, queue)
                self._offered[key] = time.monotonic()
