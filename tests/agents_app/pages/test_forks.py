"""A fork is an experiment: it pages nobody, is labelled, and runs while its agent is paused."""

from urllib.parse import unquote

import pytest

from agents_app.oversight.pausing import pause_agent
from agents_app.setup.retire import retire_agent
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import fork_session, set_paused
from tests.support.agents import OPERATOR, make_agent, run, skip_ahead, types, work
from tests.support.model_server import call
from tests.support.pages import HTMX, markup, words


@pytest.fixture
def paging(fleet_with, tools, monkeypatch):
    monkeypatch.setenv("FLEET_NOTIFY", f"{tools.url.replace('http', 'json')}/pager")
    return lambda extra="": fleet_with(f'notify_env = "FLEET_NOTIFY"\n{extra}')


def fork_of(agent):
    return fork_session(agent.main_session, at=1, actor=OPERATOR, name="trial")


def test_what_a_fork_raises_and_asks_pages_nobody_and_is_labelled(paging, model, tools, viewer):
    fork = fork_of(agent := paging())
    set_paused(fork, False, actor=OPERATOR)
    alert = call("raise_alert", text="Disk full", severity="critical")
    model.script(alert, call("stop_instance", id="i-1"))
    run(agent, session=fork)
    skip_ahead(1000)  # Past the reminder.
    work()
    assert tools.hits("/pager") == []
    inbox, home = (words(markup(viewer.get(page))) for page in ("/inbox/", "/"))
    assert "Approval trial Fork" in inbox and "Critical trial Fork" in inbox
    assert "Approval Fork fleet" in home and "Critical Fork fleet" in home

    model.script(alert)
    run(agent)
    assert len(tools.hits("/pager")) == 1


def test_a_budget_that_a_fork_uses_up_is_the_real_agents_news(paging, tools):
    fork = fork_of(agent := paging("budget.tokens_per_day = 1\n"))
    set_paused(fork, False, actor=OPERATOR)
    run(agent, session=fork)
    assert "budget" in tools.hits("/pager")[0].body["message"]


def test_a_resumed_fork_runs_alone_until_its_agent_is_paused_anew(agent, operator):
    def steps():
        for session in (fork, agent.main_session):
            give_feedback(session, "Look again.", actor=OPERATOR)
        work()
        return [types(session).count("RUN_ENDED") for session in (fork, agent.main_session)]

    pause_agent(agent, actor=OPERATOR)
    fork = fork_of(agent)
    assert "Agent and session paused" in markup(operator.get("/sessions/trial/"))
    operator.post("/sessions/trial/resume")
    assert steps() == [1, 0]
    assert "Harness-Notice" in operator.post("/sessions/trial/resume", headers=HTMX)

    pause_agent(agent, actor=OPERATOR)
    assert steps() == [1, 0]
    assert "Resume this fork" in markup(operator.get("/sessions/trial/"))
    operator.post("/sessions/trial/resume")
    assert steps() == [2, 0]

    retire_agent(agent, actor=OPERATOR)
    operator.post("/sessions/trial/resume")
    assert steps()[0] == 2


def test_a_pause_or_resume_that_did_nothing_or_a_part_says_so(agent, model, operator):
    for path in ("/agents/fleet/pause", "/sessions/fleet/pause"):
        first, again = (operator.post(path, headers=HTMX) for _ in "12")
        assert ("Harness-Notice" in first, "Harness-Notice" in again) == (False, True)

    other = make_agent(model, name="other")
    assert 'name="agents" value="fleet"' in markup(operator.get("/"))
    pause_agent(other, actor=OPERATOR)
    answer = operator.post("/resume", {"agents": "fleet"}, headers=HTMX)
    assert "other" in unquote(answer["Harness-Notice"])
    assert 'name="agents" value="other"' in markup(operator.get("/"))
