"""An agent that is no longer wanted stays out of service, and keeps its log."""

from agents_app.models import Run
from agents_app.oversight.approvals import pending
from sessions_app.actions.feedback import give_feedback
from tests.support.agents import OPERATOR, make_agent, skip_ahead, work
from tests.support.pages import markup, words


def test_retiring_withdraws_its_requests_and_takes_it_off_the_home_page(ask, model, admin, api):
    make_agent(model, name="scout")
    ask("i-1")

    admin.post("/agents/fleet/retire")

    assert (Run.objects.get().status, pending().count()) == ("cancelled", 0)
    assert "Agents 1 " in words(home := markup(admin.get("/")))
    assert "Retired fleet" in words(home)
    assert "Reinstate" in words(markup(admin.get("/sessions/fleet/")))
    assert "settings.agent_retired" in str(api.get("/audit"))


def test_nothing_starts_it_until_it_is_reinstated_and_resumed(fleet_with, model, api):
    agent = fleet_with('every = "1m"')
    assert api.post("/agents/fleet/retire")["retired"]

    api.post("/resume")
    assert "is retired" in api.post("/agents/fleet/resume", expect=409)["detail"]
    fleet_with('every = "2m"')
    give_feedback(agent.main_session, "Hello?", actor=OPERATOR)
    assert api.post("/agents/fleet/reinstate")["paused"]
    skip_ahead(600)
    work()
    assert model.requests == []

    api.post("/agents/fleet/resume")
    work()
    assert "Hello?" in str(model.requests[0])
