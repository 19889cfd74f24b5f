"""Runs the web server, a Celery worker and the scheduler in one process."""

import asyncio
import errno
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings
from filelock import FileLock, Timeout

from agents_app.models import Run
from harness_site.celery import app
from harness_site.scheduler import Scheduler
from sessions_app.errors import Conflict
from sessions_app.models import Job
from sessions_app.work.leases import revoke_all


@contextmanager
def lock_home(advice: str) -> Iterator[None]:
    """Have the data folder to ourselves, apart from commands that work beside a server."""
    lock = FileLock(settings.HARNESS_HOME / "up.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Conflict(
            f"A console is already running on {settings.HARNESS_HOME}. {advice}"
        ) from None
    try:
        yield
    finally:
        lock.release()


def listen(host: str, port: int) -> socket.socket:
    """Bind before anything else starts, because Daphne exits in silence when it cannot."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Conflict(f"Port {port} is already in use. Choose another with --port.") from None
        raise Conflict(f"Cannot listen on {host} port {port}: {error}.") from None


def serve(listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve until interrupted."""
    from harness_site.asgi import application
    from harness_site.server import Server

    if settings.DATABASES["default"]["ENGINE"].endswith("sqlite3"):
        # This process has the data folder to itself, so whoever held a lease is dead.
        revoke_all(Run.objects.all())
        revoke_all(Job.objects.all())

    stop = threading.Event()
    worker = app.WorkController(
        pool_cls="threads",
        concurrency=settings.HARNESS_WORKERS,
        queues=["runs", "jobs"],
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    threading.Thread(target=worker.start, name="worker", daemon=True).start()
    threading.Thread(target=Scheduler().run, args=(stop,), name="scheduler", daemon=True).start()

    host, port = listener.getsockname()[:2]
    interface = host.replace(":", r"\:")
    listener.close()
    server = Server(
        application,
        endpoints=[f"tcp:port={port}:interface={interface}:backlog=512"],
        ready_callable=lambda: asyncio.get_event_loop().call_soon(on_ready),
        application_close_timeout=2,
        request_buffer_size=256 * 1024,
    )
    server.run()
    stop.set()
    if server.abort_start:
        raise Conflict(f"Port {port} is already in use. Choose another with --port.")


def leave(status: int = 0) -> None:
    """Exit without waiting for worker threads, which cannot be interrupted.

    Nothing is lost: the next start picks each run up from the log, as it would after a crash.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
