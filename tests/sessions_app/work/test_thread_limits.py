"""A lane's share of threads."""

import pytest

from sessions_app.work.thread_limits import ThreadLimit


def test_a_job_that_finds_the_lane_full_is_done_once_by_the_thread_that_is_in_it():
    lane, done = ThreadLimit(1), []

    def work(job):
        if job == 1:
            for latecomer in (2, 3, 2):
                lane.run(work, latecomer)
        done.append(job)

    lane.run(work, 1)
    assert done == [1, 2, 3]


def test_a_failure_leaves_the_lane_open():
    lane, done = ThreadLimit(1), []
    with pytest.raises(ZeroDivisionError):
        lane.run(lambda job: 1 / job, 0)
    lane.run(done.append, 1)
    assert done == [1]
