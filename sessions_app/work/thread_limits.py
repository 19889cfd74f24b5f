"""Keeps one queue's jobs from taking the threads that the other queues need."""

import threading
from collections.abc import Callable

MAX_WAITING = 1_000


class ThreadLimit:
    """Lets at most `width` threads work at once. Any other leaves its job to them, and is free."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._lock = threading.Lock()
        self._working = 0
        self._waiting: dict[int, None] = {}

    def run(self, work: Callable[[int], None], job_id: int) -> None:
        with self._lock:
            if self._working >= self.width:
                if len(self._waiting) < MAX_WAITING:
                    self._waiting[job_id] = None
                return
            self._working += 1
        following: int | None = job_id
        try:
            while following is not None:
                work(following)
                following = self._next_or_leave()
        except BaseException:
            with self._lock:
                self._working -= 1
            raise

    def _next_or_leave(self) -> int | None:
        with self._lock:
            job_id = next(iter(self._waiting), None)
            if job_id is None:
                self._working -= 1
            else:
                del self._waiting[job_id]
            return job_id
