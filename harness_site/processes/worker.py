"""The service that runs agents and background jobs: a Celery worker with a pool of threads."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

from celery.worker.consumer import Consumer
from django.conf import settings
from django.db import connection

from harness_site.celery import app
from sessions_app.work.bulkheads import share_threads
from sessions_app.work.dispatch import QUEUES
from sessions_app.work.leases import holds_any

logger = logging.getLogger(__name__)


class Worker:
    def __init__(self, queues: Sequence[str] = QUEUES) -> None:
        self.roles = queues

    def run(self, ready: threading.Event) -> None:
        share_threads(self.roles)
        if connection.vendor == "sqlite":
            # Celery closes the connection around each task, and a new one parses the schema anew.
            app.conf.CELERY_DB_REUSE_MAX = 1_000
        app.WorkController(
            pool_cls="threads",
            consumer_cls=_Consumer,
            concurrency=settings.HARNESS_WORKERS,
            queues=list(self.roles),
            ready_callback=lambda consumer: ready.set(),
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        ).start()

    def wind_down(self) -> None:
        """Wait for its leases to end. It claims no more tasks, which are dispatched again."""
        while holds_any():
            time.sleep(0.05)


class _Consumer(Consumer):
    def ensure_connected(self, broker: Any) -> Any:
        """Retry the broker each second, for ever. Celery would slow down, and then give up."""

        def report(error: Exception, interval: float) -> None:
            logger.warning("The broker cannot be reached: %s", error)

        return broker.ensure_connection(report, interval_start=1, interval_step=0)
