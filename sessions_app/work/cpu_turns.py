"""Lets a process's worker threads compute one at a time.

Python runs only one thread anyway, but hands over at every row that it reads. When a hundred runs
fall due together, those handovers cost as much as the work, and pages wait behind all of them.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

PATIENCE_SECONDS = 0.05
"""The next in line starts after this, so a thread that blocks in its turn holds nobody up."""

_line = threading.Lock()
_ended = [threading.Event()]
"""Set when the latest turn is over."""
_mine = threading.local()


@contextmanager
def computing() -> Iterator[None]:
    """Let one worker thread run Python at a time.

    Only on SQLite: on PostgreSQL, threads should overlap while they wait for queries.
    """
    if connection.vendor == "sqlite":
        _take()
    try:
        yield
    finally:
        _give_up()


@contextmanager
def waiting() -> Iterator[None]:
    """Give up the turn during a wait on the network, and take one again afterwards."""
    had_one = _give_up()
    try:
        yield
    finally:
        if had_one:
            _take()


def _take() -> None:
    with _line:
        _ended[0].wait(PATIENCE_SECONDS)
        _ended[0] = _mine.ended = threading.Event()


def _give_up() -> bool:
    ended, _mine.ended = getattr(_mine, "ended", None), None
    if ended:
        ended.set()
    return ended is not None
