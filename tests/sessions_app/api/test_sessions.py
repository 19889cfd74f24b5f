import pytest
from django.core.management import call_command

from agents_app.models import Run
from sessions_app.models import Session
from tests.support.agents import (
    agent_file,
    apply_text,
    events,
    make_agent,
    run,
    said,
    said_undated,
    work,
)
from tests.support.api import Api
from tests.support.model_server import call, say

pytestmark = pytest.mark.usefixtures("db")


def test_opening_a_session_twice_gives_the_same_one(api):
    first = api.post("/sessions", {"name": "Kunde 42 ü", "user": "42"})

    assert api.post("/sessions", {"name": "Kunde 42 ü", "user": 42}) == first
    assert api.get("/sessions/Kunde 42 ü") == first
    assert "another agent or user" in api.post("/sessions", {"name": "Kunde 42 ü"}, 409)["detail"]


@pytest.mark.parametrize("name", ["", "a/b", "..", "x" * 129, "a\0", "a\n", " a", "_audit"])
def test_a_name_that_would_not_work_in_a_link_is_refused(api, name):
    assert "A session's name" in api.post("/sessions", {"name": name}, 422)["detail"]


def test_a_session_for_an_unknown_agent_is_not_opened(api):
    assert (
        "no agent 'ghost'" in api.post("/sessions", {"name": "s", "agent": "ghost"}, 404)["detail"]
    )
    assert not Session.objects.exists()


def test_sessions_are_listed_in_pages(api):
    for name in "abc":
        api.post("/sessions", {"name": name})

    first = api.get("/sessions", limit=2)
    last = api.get("/sessions", limit=2, after=first["next"])

    assert [each["name"] for each in first["sessions"] + last["sessions"]] == ["a", "b", "c"]
    assert last["next"] is None


def test_a_run_in_another_session_has_a_history_of_its_own(api, model):
    run(make_agent(model), "For the main session.")
    api.post("/sessions", {"name": "chat", "agent": "fleet", "user": "42"})

    started = api.post("/agents/fleet/runs", {"session": "chat", "input": "Hello there."})
    assert (started["status"], api.get("/status")["backlog"] > 0) == ("queued", True)
    work()

    assert api.get(f"/runs/{started['id']}")["status"] == "done"
    assert said_undated(model.requests[1]) == ["Keep the fleet healthy.", "Hello there."]
    assert api.get("/sessions/chat")["title"] == "Hello there."
    assert api.get("/status") == {"backlog": 0}


def test_an_agent_does_not_run_in_a_session_that_is_not_its_own(api, model, session):
    make_agent(model)
    assert api.post("/agents/fleet/runs", {"session": "notes"}, 409)["code"] == "wrong_agent"


def test_a_token_for_one_agent_reaches_no_other(model, session):
    for name in ("fleet", "janitor"):
        make_agent(model, name=name)
    confined = Api.with_role("agent", agent="fleet")

    assert confined.post("/sessions", {"name": "mine"})["agent"] == "fleet"
    assert [each["name"] for each in confined.get("/sessions")["sessions"]] == ["fleet", "mine"]
    for path in ("/sessions/janitor/events", "/sessions/notes/context", "/agents/janitor"):
        confined.get(path, expect=403)
    confined.post("/agents/janitor/runs", expect=403)


class TestAFork:
    @pytest.fixture
    def fleet(self, model, tools):
        tools.answers["/status"] = "offer " * 10_000
        agent = make_agent(model, tools.fleet)
        model.script(call("get_status"), say("First answer."))
        run(agent, "First question.")
        self.at = agent.main_session.last_seq
        run(agent, "Second question.")
        return agent

    def fork(self, api, **more):
        return api.post("/sessions/fleet/forks", {"at": self.at, "name": "trial", **more})

    def test_has_the_log_and_context_of_its_source_at_that_event(self, fleet, api):
        self.fork(api)

        context = api.get("/sessions/trial/context")["messages"]
        assert context == api.get("/sessions/fleet/context", at=self.at)["messages"]
        copied = events(Session.objects.get(name="trial"))[: self.at]
        source = events(fleet.main_session)[: self.at]
        assert [(e.origin, e.occurred_at, e.stored) for e in copied] == [
            ("forked", e.timestamp, e.stored) for e in source
        ]
        call_command("verify")

    def test_starts_paused_and_leaves_its_source_alone(self, fleet, api, model):
        before = events(fleet.main_session)
        assert self.fork(api)["paused"]
        api.post("/sessions/trial/feedback", {"text": "Try harder."})
        work()
        assert len(model.requests) == 3

        api.post("/sessions/trial/resume")
        work()

        assert said(model.requests[3])[-2:] == [
            "First answer.",
            "Feedback from your operator:\nTry harder.",
        ]
        assert events(fleet.main_session) == before

    def test_can_try_another_model(self, fleet, api, model, tools):
        other = f'[models.other]\nprotocol = "anthropic"\nbase_url = "{model.url}"\nmodel = "other"'
        apply_text(agent_file(model, tools.fleet + other))
        self.fork(api, model="other")
        api.post("/sessions/trial/resume")

        run(fleet, "Again?", Session.objects.get(name="trial"))

        assert model.requests[-1]["model"] == "other"
        assert (
            "no model 'ghost'"
            in api.post("/sessions/fleet/forks", {"at": 1, "model": "ghost"}, 404)["detail"]
        )

    def test_reads_freely_but_asks_before_any_write_whatever_the_rules(
        self, fleet, api, model, tools
    ):
        apply_text(
            agent_file(model, tools.fleet + '[[agents.fleet.rules]]\ntool = "*"\nthen = "allow"')
        )
        self.fork(api)
        api.post("/sessions/trial/resume")
        model.script(call("get_status"), call("stop_instance", id="i-1"))

        assert run(fleet, session=Session.objects.get(name="trial")).status == "waiting"
        assert (len(tools.hits("/status")), tools.hits("/stop")) == (2, [])

    def test_made_between_a_call_and_its_result_runs_nothing_old(self, fleet, api, tools):
        self.at = events(fleet.main_session, "TOOL_CALL")[0].seq
        self.fork(api)
        api.post("/sessions/trial/resume")

        assert run(fleet, session=Session.objects.get(name="trial")).status == "done"
        assert (len(tools.received), Run.objects.count()) == (1, 3)
