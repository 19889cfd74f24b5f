"""Faults that last too short a time for the random drill to hit them, staged on purpose."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db import OperationalError, connection, transaction

from agents_app.loop.end import cancel_run
from agents_app.loop.run import advance_run
from agents_app.models import Approval, Run
from agents_app.oversight.approvals import decide
from agents_app.runs import progress
from agents_app.runs.queue import run_now
from sessions_app.log.append import append, locked
from sessions_app.log.payloads import UserMsg
from sessions_app.work.stalls import end_stalled_transactions
from tests.support.agents import OPERATOR, events, make_agent, said, skip_ahead, types, work
from tests.support.console import eventually
from tests.support.model_server import call, say

pytestmark = pytest.mark.usefixtures("db")
row_locks = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no row locks.")

HOLD = "SELECT 1 FROM session WHERE id = %s FOR NO KEY UPDATE"


@pytest.fixture
def fleet(model, tools):
    stop = call("stop_instance", id="i-1")
    model.respond = lambda body: say("Done.") if said(body, "tool") else stop
    return make_agent(model, tools.fleet)


@pytest.fixture
def elsewhere():
    """Runs a function on a connection of its own, as another process would."""

    def on_its_own_connection(function, *arguments):
        try:
            return function(*arguments)
        finally:
            connection.close()

    with ThreadPoolExecutor() as threads:
        yield lambda *work: threads.submit(on_its_own_connection, *work)


@pytest.fixture
def frozen(elsewhere):
    """A process's connection. It closes before `elsewhere` waits for those that it holds up."""
    with psycopg.connect(**connection.get_connection_params()) as other:
        yield other
        other.close()


def after_a_commit(monkeypatch, is_the_one, happen):
    """Have something happen between a worker's commit and its hearing of it."""
    pending = [happen]

    def appending(*arguments, **options):
        stored = append(*arguments, **options)
        if pending and is_the_one(stored):
            transaction.on_commit(pending.pop())
        return stored

    monkeypatch.setattr(progress, "append", appending)


def holding(event_type):
    return lambda stored: any(event.event_type == event_type for event in stored)


def test_a_worker_that_thaws_after_logging_a_start_does_not_send_the_call(
    fleet, tools, monkeypatch, elsewhere
):
    def be_frozen_while_others_carry_on():
        skip_ahead(60)
        elsewhere(work).result()
        decide(Approval.objects.get(), "did_not_happen", actor=OPERATOR)

    after_a_commit(monkeypatch, holding("TOOL_STARTED"), be_frozen_while_others_carry_on)
    advance_run(run_now(fleet, actor=OPERATOR).id)

    assert (Run.objects.get().status, Approval.objects.get().status) == ("done", "settled")
    assert tools.hits("/stop") == []


@pytest.mark.parametrize("event_type", ["TOOL_CALL", "TOOL_STARTED", "TOOL_RESULT", "RUN_ENDED"])
def test_a_commit_that_the_worker_takes_for_failed_doubles_nothing(
    fleet, tools, monkeypatch, event_type
):
    def lose_the_connection():
        raise OperationalError("server closed the connection unexpectedly")

    after_a_commit(monkeypatch, holding(event_type), lose_the_connection)
    with pytest.raises(OperationalError):
        advance_run(run_now(fleet, actor=OPERATOR).id)
    skip_ahead(60)
    work()

    [result] = events(fleet.main_session, "TOOL_RESULT")
    was_never_sent = event_type == "TOOL_STARTED"
    assert (result.body.outcome == "unknown") == was_never_sent
    assert len(tools.hits("/stop")) == (0 if was_never_sent else 1)
    assert types(fleet.main_session).count(event_type) == 1
    assert Run.objects.get().status == "done"


def someone_waits_for_a_lock():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_stat_clear_snapshot()")
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity"
            " WHERE wait_event_type = 'Lock' AND datname = current_database()"
        )
        return cursor.fetchone()


@row_locks
def test_a_claim_that_waits_behind_a_cancellation_does_not_revive_the_run(fleet, elsewhere):
    run = run_now(fleet, actor=OPERATOR)
    with locked(run.session):
        cancel_run(run, actor=OPERATOR)
        claiming = elsewhere(advance_run, run.id)
        eventually(lambda: claiming.done() or someone_waits_for_a_lock())
    claiming.result()

    assert Run.objects.get().status == "cancelled"
    assert types(fleet.main_session).count("RUN_ENDED") == 1


@row_locks
@pytest.mark.parametrize("within_a_statement", [False, True])
def test_a_frozen_process_loses_its_lock_once_another_needs_it(
    session, settings, frozen, elsewhere, within_a_statement
):
    frozen.execute(HOLD, [session.pk])
    if within_a_statement:
        frozen.pgconn.exec_(b"COPY sessions_app_job FROM STDIN")
    lease, settings.HARNESS_LEASE_SECONDS = settings.HARNESS_LEASE_SECONDS, 0
    assert end_stalled_transactions() == 0, "It is in nobody's way."

    writing = elsewhere(append, session, UserMsg(text="Hello."))
    eventually(someone_waits_for_a_lock)
    settings.HARNESS_LEASE_SECONDS = lease
    assert end_stalled_transactions() == 0, "It may only be slow."

    settings.HARNESS_LEASE_SECONDS = 0
    assert end_stalled_transactions() == 1
    assert writing.result(30)[0].seq == 1


@row_locks
def test_a_transaction_of_another_program_is_left_alone(session, settings, frozen, elsewhere):
    frozen.execute("SET application_name = psql")
    frozen.execute(HOLD, [session.pk])
    elsewhere(append, session, UserMsg(text="Hello."))
    eventually(someone_waits_for_a_lock)

    settings.HARNESS_LEASE_SECONDS = 0
    assert end_stalled_transactions() == 0
