"""How a worker's threads are divided among lanes and servers."""

import threading

import pytest

from sessions_app.work import bulkheads
from sessions_app.work.bulkheads import (
    JOBS_LANE,
    RESERVED_LANE,
    RUNS_LANE,
    URGENT_LANE,
    set_suspect,
    share_threads,
    take_share,
    work_in,
)
from sessions_app.work.dispatch import QUEUES
from tests.support.console import eventually


class Worker:
    """Gives each task a thread, as Celery does. A task that gets its share hangs in it."""

    def __init__(self):
        self.hanging, self.done, self.threads = [], [], []
        self.answered = threading.Event()

    def start(self, lane, server, count=1, *, first=0):
        """Return how many of the tasks got in."""
        before = len(self.hanging)
        for number in range(first, first + count):
            key = server, lane, number
            thread = threading.Thread(target=work_in, args=(lane, self._call, key))
            self.threads.append(thread)
            thread.start()
            while thread.is_alive() and key not in self.hanging:
                thread.join(0.001)
        return len(self.hanging) - before

    def _call(self, key):
        if key[0] == "suspect":
            set_suspect(True)
        else:
            take_share(key[0])
        self.hanging.append(key)
        self.answered.wait()
        self.done.append(key)

    def finish(self):
        self.answered.set()
        for thread in self.threads:
            thread.join()


@pytest.fixture
def worker(settings):
    usual, settings.HARNESS_WORKERS = settings.HARNESS_WORKERS, 32
    share_threads(QUEUES)
    yield (worker := Worker())
    worker.finish()
    settings.HARNESS_WORKERS = usual
    share_threads(QUEUES)


def test_each_server_that_hangs_leaves_threads_to_the_next(worker):
    assert [worker.start(RUNS_LANE, server, 40) for server in "abcd"] == [21, 5, 1, 1]


def test_no_number_of_hung_servers_takes_the_reserved_threads(worker):
    lanes = (RUNS_LANE, URGENT_LANE, JOBS_LANE)
    assert sum(worker.start(lane, f"m{n}", 2) for n in range(20) for lane in lanes) == 28
    assert worker.start(RESERVED_LANE, "slack", 9) == 3
    assert worker.start(RESERVED_LANE, "e-mail") == 1


def test_a_hung_model_leaves_room_in_a_lane_for_another(worker):
    assert worker.start(URGENT_LANE, "hung", 32) == 6
    assert worker.start(URGENT_LANE, "well") == 1


def test_a_busy_models_runs_do_not_starve_its_summaries(worker):
    worker.start(RUNS_LANE, "main", 40)
    assert worker.start(URGENT_LANE, "main", 3) == 1


def test_a_parked_task_is_done_once_however_often_it_is_dispatched(worker):
    worker.start(RUNS_LANE, "main", 40)
    worker.start(RUNS_LANE, "main", 19, first=21)
    worker.finish()
    assert sorted(number for *_, number in worker.done) == list(range(40))


def test_a_task_that_was_parked_long_ago_may_turn_to_another_server(worker, monkeypatch):
    worker.start(RUNS_LANE, "hung", 21)
    model, done = ["hung"], []

    def step(pk):
        take_share(*model)
        done.append(pk)

    work_in(RUNS_LANE, step, 1)
    model[:] = ["fallback"]
    work_in(RUNS_LANE, step, 1)
    assert not done
    monkeypatch.setattr(bulkheads, "PARKED_SECONDS", 0)
    work_in(RUNS_LANE, step, 1)
    assert done == [1]


def test_suspects_work_one_at_a_time(worker):
    assert worker.start(RUNS_LANE, "suspect", 3) + worker.start(JOBS_LANE, "suspect") == 1
    worker.answered.set()
    eventually(lambda: len(worker.done) == 4)


def test_a_failure_gives_the_thread_back(worker):
    for _ in range(10):
        with pytest.raises(ZeroDivisionError):
            work_in(JOBS_LANE, lambda pk: 1 / pk, 0)
    assert worker.start(JOBS_LANE, "main") == 1
