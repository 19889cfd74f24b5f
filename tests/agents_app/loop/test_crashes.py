"""A worker can die, stall or be doubled at any point. `tests/harness_site` has real kills."""

import threading

import pytest
from django.db import connection

from agents_app.loop.run import advance_run
from agents_app.models import Approval, Run
from agents_app.runs.queue import run_now
from sessions_app.work.leases import revoke_all
from tests.support.agents import (
    OPERATOR,
    Death,
    dying_at_write,
    events,
    make_agent,
    said,
    skip_ahead,
    work,
)
from tests.support.console import eventually
from tests.support.model_server import call, calls, say

pytestmark = pytest.mark.usefixtures("db")


@pytest.fixture
def fleet(model, tools):
    both = calls(("get_status", {}), ("stop_instance", {"id": "i-1"}))
    model.respond = lambda body: say("Done.") if said(body, "tool") else both
    return make_agent(model, 'observe = "get_status"' + tools.fleet)


@pytest.mark.parametrize("write", range(1, 9))
def test_after_a_death_at_any_write_the_run_is_finished_from_the_log(
    fleet, tools, monkeypatch, write
):
    started = run_now(fleet, actor=OPERATOR)
    dying_at_write(write, monkeypatch)
    with pytest.raises(Death):
        advance_run(started.id)

    revoke_all(Run.objects.all())
    work()

    assert Run.objects.get().status == "done"
    assert len(tools.hits("/stop")) == 1
    read, written = (event.body for event in events(fleet.main_session, "TOOL_RESULT"))
    died_inside_the_write_tool = write == 6
    assert not read.is_error
    assert ("outcome unknown" in written.text) == died_inside_the_write_tool
    assert Approval.objects.count() == died_inside_the_write_tool


def test_a_task_delivered_twice_executes_once(fleet, model, tools):
    started = run_now(fleet, actor=OPERATOR)

    def worker():
        advance_run(started.id)
        connection.close()

    workers = [threading.Thread(target=worker) for _ in range(4)]

    for each in workers:
        each.start()
    for each in workers:
        each.join()
    advance_run(started.id)

    assert (len(model.requests), len(tools.hits("/stop"))) == (2, 1)


@pytest.mark.parametrize("taken_over", [False, True])
def test_a_worker_whose_lease_expired_cannot_append(fleet, model, tools, taken_over):
    stalled = threading.Event()

    def stall(body):
        skip_ahead(60)
        if taken_over:
            model.script(say("The second worker's reply."))
            work()
        stalled.set()
        return call("stop_instance", id="stale")

    model.script(stall)
    advance_run(run_now(fleet, actor=OPERATOR).id)
    assert stalled.wait(60)  # The first worker may notice its loss before the second has finished.

    assert tools.hits("/stop") == []
    finishes = [event.body.finish for event in events(fleet.main_session, "MODEL_CALL")]
    assert finishes == (["abandoned", "stop"] if taken_over else [])


def test_a_lease_is_renewed_while_the_model_takes_its_time(fleet, model, settings):
    def outlast_the_first_lease(body):
        first = Run.objects.get().lease_until
        eventually(lambda: Run.objects.get().lease_until > first)
        return say("At last.")

    settings.HARNESS_LEASE_SECONDS = 4
    model.script(outlast_the_first_lease)
    advance_run(run_now(fleet, actor=OPERATOR).id)

    assert Run.objects.get().status == "done"
