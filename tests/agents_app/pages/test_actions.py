"""Pausing, cancelling and testing an agent from the pages."""

import re

import pytest

from agents_app.models import Agent
from agents_app.oversight.pausing import halt
from sessions_app.actions.feedback import give_feedback
from tests.support.agents import OPERATOR, make_agent
from tests.support.pages import HTMX, markup, words


def paused():
    return sorted(Agent.objects.filter(paused=True).values_list("name", flat=True))


def test_one_agent_or_all_are_paused_and_resumed(agent, model, operator):
    make_agent(model, name="scout")
    for action, expected in (
        ("/agents/scout/pause", ["scout"]),
        ("/pause", ["fleet", "scout"]),
        ("/agents/scout/resume", ["fleet"]),
        ("/resume", []),
    ):
        assert f'hx-post="{action}"' in markup(operator.get("/"))
        operator.post(action)
        assert paused() == expected


@pytest.mark.parametrize("page", ["/", "/agents/fleet/", "/sessions/fleet/"])
@pytest.mark.parametrize("subject", ["/agents/fleet", "/sessions/fleet"])
def test_resume_lifts_only_the_pause_that_its_page_showed(agent, operator, page, subject):
    def drawn():
        button = rf'name="seen" value="(\d+)" hx-post="{subject}/resume"'
        found = re.search(button, markup(operator.get(page)))
        return found and {"seen": found[1]}

    operator.post(f"{subject}/pause")
    stale = drawn()
    operator.post(f"{subject}/resume")
    halt(agent, agent.main_session, "The key was refused.", whole_agent="agents" in subject)

    refused = operator.post(f"{subject}/resume", stale, headers=HTMX)
    assert (refused.status_code, "paused again" in refused.text) == (409, True)

    fresh = drawn()
    give_feedback(agent.main_session, "The key is mended.", actor=OPERATOR)
    assert "Harness-Notice" not in operator.post(f"{subject}/resume", fresh, headers=HTMX)
    assert not drawn()


@pytest.mark.parametrize("subject", ["/agents/fleet", "/sessions/fleet"])
def test_the_api_can_resume_from_the_pause_that_it_saw(agent, api, subject):
    api.post(f"{subject}/pause")
    resume = f"{subject}/resume?seen={api.get('/sessions/fleet')['last_seq']}"
    assert not api.post(resume)["paused"]
    api.post(f"{subject}/pause")

    assert api.post(resume, expect=409)["code"] == "paused_again"
    assert api.get(subject)["paused"]


def test_a_pause_by_the_console_shows_its_reason(agent, viewer):
    halt(agent, agent.main_session, "The key was refused.", whole_agent=True)
    shown = words(markup(viewer.get("/agents/fleet/")))
    assert "Agent paused" in shown
    assert "The key was refused." in shown


def test_cancelling_ends_that_run_and_never_the_next(ask, operator):
    [request] = ask("i-1")
    cancel = f"/runs/{request.run_id}/cancel"
    assert cancel in markup(operator.get("/sessions/fleet/"))
    operator.post(cancel)
    page = markup(operator.get("/sessions/fleet/"))
    assert ("Withdrawn" in page, "Cancel run" in page) == (True, False)

    [later] = ask("i-2")
    assert operator.post(cancel, headers=HTMX).status_code == 409
    later.refresh_from_db()
    assert later.status == "pending"


def test_a_test_notification_is_sent_or_says_why_not(fleet_with, operator, tools, monkeypatch):
    fleet_with('notify_env = "FLEET_NOTIFY"')
    assert "Send a test notification" in markup(operator.get("/agents/fleet/"))
    assert "FLEET_NOTIFY" in operator.post("/agents/fleet/test", headers=HTMX).text

    monkeypatch.setenv("FLEET_NOTIFY", tools.url.replace("http", "json") + "/hook")
    assert "Sent to 1 address." in markup(operator.post("/agents/fleet/test", headers=HTMX))
    assert len(tools.hits("/hook")) == 1
