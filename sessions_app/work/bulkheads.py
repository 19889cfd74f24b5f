"""Divides a worker's threads, so that no kind of work and no one server can take them all.

Each task works in a lane, which has a width. Before it waits for a server, it takes a share of that
server's. A task that gets no room is parked, holding no thread and no lease, and is taken up by the
next thread that makes room for it. Its row stays due, so another process may take it first.
"""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings

from sessions_app.work.dispatch import JOBS, QUEUES, RUNS, URGENT

SHARE = 3
"""A server may hold this many threads for each one that it leaves free: alone, three quarters."""
MAX_PARKED = 1_000
"""In one line. The scheduler dispatches the rest again."""
PARKED_SECONDS = 30
"""After this a task is tried afresh, since it may by now want another server."""


@dataclass(eq=False)
class Lane:
    queue: str
    is_reserved: bool = False
    """Its threads are closed to every other lane."""
    width: int = 1


RUNS_LANE, URGENT_LANE, JOBS_LANE = Lane(RUNS), Lane(URGENT), Lane(JOBS)
RESERVED_LANE = Lane(URGENT, is_reserved=True)
"""For what must be on time, and calls no model: notifications, expiries and the heartbeat."""


@dataclass(frozen=True)
class Place:
    """What a task needs room for."""

    lane: Lane
    servers: frozenset[str] = frozenset()
    is_suspect: bool = False


class NoRoom(BaseException):
    """The task must give its thread back. Like a cancellation, it passes `except Exception`."""

    def __init__(self, place: Place) -> None:
        self.place = place


Task = tuple[Callable[[Any], None], object]

_lock = threading.Lock()
_working: dict[int, Place] = {}
_parked: dict[Place, dict[Task, float]] = {}
_unreserved = Lane("")
"""Stands for all the lanes but the reserved one."""


def share_threads(queues: Collection[str]) -> None:
    """Set the widths of the lanes, for a worker that serves these queues."""
    threads = settings.HARNESS_WORKERS
    RESERVED_LANE.width = max(1, threads // 8) if URGENT in queues else 0
    RUNS_LANE.width = _unreserved.width = threads - RESERVED_LANE.width
    share = threads // 4 if RUNS in queues else _unreserved.width // len(queues)
    URGENT_LANE.width = JOBS_LANE.width = max(1, share)


share_threads(QUEUES)


def work_in(lane: Lane, function: Callable[[Any], None], pk: object) -> None:
    """Do the task if it has room, and then whatever parked tasks have."""
    with _lock:
        _arrive((function, pk), lane)
        task = _take_next()
    while task:
        try:
            task[0](task[1])
        except NoRoom as full:
            with _lock:
                _park(task, full.place)
        finally:
            with _lock:
                del _working[threading.get_ident()]
        with _lock:
            task = _take_next()


def take_share(*servers: str) -> None:
    """Count this thread against these servers from now on, in place of any earlier ones.

    Raises `NoRoom` if one has had its share, so call it before anything that cannot be repeated.
    Each name is shown to people, as in "waiting for the model main".
    """
    _move(servers=frozenset(servers))


def set_suspect(is_suspect: bool) -> None:
    """Say whether this task may be what takes the process down. Suspects work one at a time."""
    _move(is_suspect=is_suspect)


def _move(**changes: Any) -> None:
    with _lock:
        if (old := _working.get(me := threading.get_ident())) is None:
            return  # Not a worker's thread.
        if not _has_room(new := replace(old, **changes), old):
            raise NoRoom(new)
        _working[me] = new


def _arrive(task: Task, lane: Lane) -> None:
    for place, line in _parked.items():
        if task in line:
            if not place.servers or time.monotonic() - line[task] < PARKED_SECONDS:
                return
            _unpark(task, place)
            break
    _park(task, Place(lane))


def _unpark(task: Task, place: Place) -> None:
    """Take the task out of its line, which then goes behind the other lines."""
    line = _parked.pop(place)
    del line[task]
    if line:
        _parked[place] = line


def _park(task: Task, place: Place) -> None:
    if len(line := _parked.setdefault(place, {})) < MAX_PARKED:
        line.setdefault(task, time.monotonic())


def _take_next() -> Task | None:
    """Give this thread the first task of a line that has room. The lines take turns."""
    for place in sorted(_parked, key=lambda place: not place.lane.is_reserved):
        if _has_room(place):
            _unpark(task := next(iter(_parked[place])), place)
            _working[threading.get_ident()] = place
            return task
    return None


def _has_room(place: Place, held: Place | None = None) -> bool:
    """Tell whether this thread may take the place. It keeps whatever it has `held` so far."""
    me = threading.get_ident()
    others = [other for thread, other in _working.items() if thread != me]
    if place.is_suspect and any(other.is_suspect for other in others):
        return False

    in_lane = [other for other in others if other.lane is place.lane]
    pools = [(place.lane.width, in_lane)]
    if not place.lane.is_reserved:
        pools.append((_unreserved.width, [o for o in others if not o.lane.is_reserved]))
    if held is None and any(len(taken) >= width for width, taken in pools):
        return False
    # A server's first call in each lane is free, so that its runs cannot starve its summaries.
    new = place.servers - held.servers if held else place.servers
    called = [server for server in new if any(server in other.servers for other in in_lane)]
    return all(_is_within_share(server, *pool) for server in called for pool in pools)


def _is_within_share(server: str, width: int, others: list[Place]) -> bool:
    held = 1 + sum(server in other.servers for other in others)
    free = width - 1 - sum(bool(other.servers) for other in others)
    return held <= SHARE * free
