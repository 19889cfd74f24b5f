"""The background work that a run calls for, and what it is spared."""

import pytest

from agents_app.loop.end import cancel_run
from agents_app.loop.run import advance_run
from agents_app.models import Run
from agents_app.runs.queue import run_now, sessions_in_mid_run
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Job
from sessions_app.work.jobs import follow_logs
from tests.support import logs
from tests.support.agents import OPERATOR, events, make_agent, skip_ahead
from tests.support.model_server import say

pytestmark = pytest.mark.usefixtures("db")


def queued_for(session):
    follow_logs(put_off=sessions_in_mid_run())
    return set(Job.objects.filter(subject=session.pk).values_list("kind", flat=True))


def test_a_summary_is_considered_only_once_the_context_may_need_one(model):
    model.respond = lambda body: say("Noted.")
    agent = make_agent(model, "[agents.fleet.context]\nmax_tokens = 6000\n")
    advance_run(run_now(agent, actor=OPERATOR, text="Hello").id)
    assert "summarise" not in queued_for(agent.main_session)

    append(agent.main_session, UserMsg(text=logs.prose(20_000)))
    assert "summarise" in queued_for(agent.main_session)


def test_jobs_wait_for_the_end_of_a_short_run_but_not_of_a_long_one(model):
    agent = make_agent(model)
    run_now(agent, actor=OPERATOR, text="Hello")
    Run.objects.update(status=Run.Status.RUNNING)
    assert not queued_for(agent.main_session)
    skip_ahead(30)
    assert "index" in queued_for(agent.main_session)


def test_a_session_that_wakes_another_agent_is_followed_at_once(model):
    agent = make_agent(model)
    make_agent(model, 'on = [{ agent = "fleet", event_type = "ALERT" }]', name="pager")
    run_now(agent, actor=OPERATOR, text="Hello")
    Run.objects.update(status=Run.Status.RUNNING)
    assert "index" in queued_for(agent.main_session)


def test_a_cancellation_names_the_token_that_asked_for_it(model):
    agent = make_agent(model)
    cancel_run(run_now(agent, actor=OPERATOR), actor="token:ci-runner-1")
    [ending] = events(agent.main_session, "RUN_ENDED")
    assert ending.payload["error"] == "Cancelled by token ci-runner-1."
