"""The life cycle of a process: start its services, wait for a signal, and shut down."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol

from django.conf import settings
from django.db import connection

from harness_site.processes import roster
from sessions_app.live.partial_relay import start_relay
from sessions_app.work.dispatch import start_dispatching
from sessions_app.work.leases import give_back_all, winding_down

logger = logging.getLogger(__name__)

PARTING_SECONDS = 3
"""For releasing leases in the database, which may be down."""


class Service(Protocol):
    @property
    def roles(self) -> Sequence[str]:
        """`web`, `beat`, or the queues that it works on."""

    def run(self, ready: threading.Event) -> None:
        """Serve, on a thread of its own. Returning before the shutdown makes the process fail."""

    def wind_down(self) -> None:
        """Take no new work, and return when what is under way is done."""


def live(parts: Sequence[Service], on_ready: Callable[[], None]) -> NoReturn:
    """Run the services until a signal comes or one of them fails, and then exit.

    SIGTERM lets the work under way finish. Ctrl-C does not, and neither does a second signal.
    """
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))

    roles = [role for part in parts for role in part.roles]
    roster.join(roles)
    connection.close()
    start_dispatching()
    if roles != ["beat"]:
        start_relay(listening="web" in roles)
    readiness = [threading.Event() for _ in parts]
    threads = [_start(part.run, ready) for part, ready in zip(parts, readiness, strict=True)]

    def is_over() -> bool:
        return bool(signals) or not all(thread.is_alive() for thread in threads)

    _wait_until(lambda: is_over() or all(ready.is_set() for ready in readiness), pause=0.01)
    if not is_over():
        on_ready()
    _wait_until(is_over, pause=0.2)

    winding_down.set()
    if not signals:
        logger.critical("A part of this process has failed, so all of it stops.")
    elif signals == [signal.SIGTERM]:
        deadline = time.monotonic() + settings.HARNESS_STOP_SECONDS
        for thread in [_start(part.wind_down) for part in parts]:
            while thread.is_alive() and len(signals) == 1 and time.monotonic() < deadline:
                thread.join(0.1)
    _exit_now(0 if signals else 1)


def _start(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _wait_until(condition: Callable[[], bool], pause: float) -> None:
    while not condition():
        time.sleep(pause)


def _exit_now(status: int) -> NoReturn:
    """Exit without waiting for worker threads, which cannot be interrupted.

    Nothing is lost: the next worker picks each run up from the log, as it would after a crash.
    """
    _start(_release_everything).join(PARTING_SECONDS)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _release_everything() -> None:
    try:
        give_back_all()
        roster.leave()
    except Exception:
        logger.exception("This process's leases are left to expire.")
