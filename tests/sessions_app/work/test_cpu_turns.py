import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from sessions_app.work import cpu_turns


def test_threads_compute_one_at_a_time_and_wait_together(monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("Only workers on SQLite take turns.")
    monkeypatch.setattr(cpu_turns, "PATIENCE_SECONDS", 30)
    alone, together = threading.Lock(), threading.Barrier(8, timeout=30)

    def is_alone():
        if found := alone.acquire(blocking=False):
            threading.Event().wait(0.002)
            alone.release()
        return found

    def work(_):
        with cpu_turns.computing():
            before = is_alone()
            with cpu_turns.waiting():
                together.wait()
            return before and is_alone()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_a_thread_that_blocks_in_its_turn_holds_nobody_up():
    together = threading.Barrier(3, timeout=30)

    def work(_):
        with cpu_turns.computing():
            return together.wait()

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(work, range(3))) == [0, 1, 2]
