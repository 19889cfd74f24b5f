"""Tells the workers of a row that is due, without ever making a write wait for the broker.

Dispatching only saves time. A task that is dropped is sent again by the scheduler's next sweeps.
"""

import logging
import threading
import time
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import NoReturn

from celery import current_app
from django.db import transaction

logger = logging.getLogger(__name__)

RUNS = "runs"
URGENT = "urgent"
"""The jobs that a run or a person may be waiting for."""
JOBS = "jobs"
QUEUES = (RUNS, URGENT, JOBS)

MAX_WAITING = 1_000
"""The most tasks in one queue. With no worker, repeated sweeps would grow it for ever."""
REST_SECONDS = 1

_outbox: Queue[tuple[str, object, str]] = Queue(10_000)
_dispatching = threading.Event()


def dispatch_task(task: str, pk: object, queue: str) -> None:
    """Send a task to Celery after the transaction commits.

    CLI commands send nothing; the scheduler finds their work.
    """

    def post() -> None:
        with suppress(Full):
            _outbox.put_nowait((task, pk, queue))

    if _dispatching.is_set():
        transaction.on_commit(post)


def start_dispatching() -> None:
    _dispatching.set()
    threading.Thread(target=_keep_dispatching, name="dispatch", daemon=True).start()


def _keep_dispatching() -> NoReturn:
    while True:
        try:
            _send_outbox()
        except Exception:
            logger.exception("Work cannot be dispatched to the workers.")
        time.sleep(REST_SECONDS)
        with suppress(Empty):
            while True:
                _outbox.get_nowait()


def _send_outbox() -> NoReturn:
    with current_app.connection_for_write(transport_options={"max_retries": 0}) as broker:
        producer = current_app.amqp.Producer(broker.default_channel, auto_declare=False)
        while True:
            task, pk, queue = _outbox.get()
            if producer.channel.queue_declare(queue).message_count < MAX_WAITING:
                current_app.send_task(
                    task, [pk], queue=queue, producer=producer, retry=False, ignore_result=True
                )
