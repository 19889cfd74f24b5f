"""A request whose reply never arrives is still in the log, and in the day's spend."""

import pytest

from agents_app.loop.end import cancel_run
from agents_app.loop.run import advance_run
from agents_app.models import Run
from agents_app.oversight.budgets import recount_today, spent_today
from agents_app.runs.queue import run_now
from sessions_app.context.rebuild import rebuild
from sessions_app.work.leases import revoke_all
from tests.support.agents import OPERATOR, Death, dying_at_write, events, make_agent, run, work
from tests.support.model_server import say

pytestmark = pytest.mark.usefixtures("db")


def model_calls(agent):
    return [event.body for event in events(agent.main_session, "MODEL_CALL")]


def test_a_cancelled_request_can_be_inspected_and_is_charged(model):
    agent = make_agent(model)
    model.script(lambda body: cancel_run(Run.objects.get(), actor=OPERATOR) or say("Too late."))

    assert run(agent, "Stop everything.").status == "cancelled"

    [call] = model_calls(agent)
    assert call.error == "The run was cancelled before the reply was complete."
    logged = [event.event_type for event in events(agent.main_session)]
    assert logged[-3:] == ["MODEL_CALL", "NOTICE", "RUN_ENDED"]
    assert rebuild(agent.main_session, call).body == model.requests[0]
    assert (spent_today(agent).tokens, spent_today(agent).estimated) == (call.estimate, True)
    recount_today(agent)
    assert spent_today(agent).tokens == call.estimate > 0


def test_after_a_crash_the_lost_request_is_logged_once_and_sent_again(model, monkeypatch):
    agent = make_agent(model)
    started = run_now(agent, actor=OPERATOR, text="Hello.")
    dying_at_write(2, monkeypatch)  # The first is the date.
    with pytest.raises(Death):
        advance_run(started.id)

    revoke_all(Run.objects.all())
    work(jobs=False)

    lost, answered = model_calls(agent)
    assert lost.error == "The console stopped before the reply was complete."
    assert (answered.error, answered.digest) == ("", lost.digest)
    assert len(model.requests) == 2


def test_cancelling_a_run_that_has_its_replies_abandons_nothing(model):
    agent = make_agent(model)
    run(agent, "Hello.")

    cancel_run(run_now(agent, actor=OPERATOR), actor=OPERATOR)

    assert [call.finish for call in model_calls(agent)] == ["stop"]
