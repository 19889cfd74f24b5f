"""Agents never read the archive, whatever has been moved there."""

import pytest
from django.core.management import call_command

from agents_app import retention
from agents_app.models import Approval
from agents_app.oversight import facts
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_conversation
from sessions_app.log.read import get_event
from tests.support import logs
from tests.support.agents import OPERATOR, events, is_summary_request, make_agent, run, said, work
from tests.support.archives import (
    archive,
    archive_idle,
    archive_unmounted,
    archived,
    never_reading_the_archive,
)
from tests.support.memories import is_extraction
from tests.support.model_server import call, say
from tests.support.pages import markup, signed_in

pytestmark = pytest.mark.usefixtures("db")

ORDER = "Never stop i-9."
SETTINGS = """
observe = "get_status"
memory_idle = 0
[agents.fleet.context]
max_tokens = 4000
[[agents.fleet.rules]]
tool = "stop_instance"
when = "size(calls) > 1000 || observation.pending > 0"
then = "deny"
[[agents.fleet.rules]]
tool = "stop_instance"
max_calls = 1000
per = "7d"
"""


@pytest.fixture
def acts(model):
    """What the agent will do next. Summaries and extractions are answered apart from these."""
    queue = []

    def respond(body):
        if is_summary_request(body):
            return say("- All was well.")
        if is_extraction(body):
            return say('{"memories": []}')
        return queue.pop(0) if queue else say(logs.prose(600))

    model.respond = respond
    return queue


@pytest.fixture
def agent(model, tools, acts, monkeypatch):
    """It has a past, most of which is archived."""
    for module in (facts, retention):
        monkeypatch.setattr(module, "RECENT_EVENTS", 40)
    tools.answers["/status"] = {"pending": 0, "note": logs.prose(800)}
    agent = make_agent(model, SETTINGS + tools.fleet)
    give_feedback(agent.main_session, ORDER, actor=OPERATOR, standing=True, wake=False)
    for number in range(10):
        acts.append(call("stop_instance", id=f"i-{number}"))
        run(agent, f"Zeppelin {number} has landed.")
    archive()
    assert len(archived(agent.main_session)) > 30
    return agent


def test_an_agent_reads_the_archive_only_with_its_history_tools_and_outlives_an_outage(
    agent, acts, model, api, monkeypatch
):
    session = agent.main_session
    for number, act in enumerate(
        [
            call("stop_instance", id="i-1"),
            call("update_state", changes={"seen": 1}),
            call("remember", text="Zeppelin 1 has landed."),
            call("raise_alert", text="Look."),
            call("update_state", changes={"seen": 2}),
            call("delete_volume", id="v-1"),
        ]
    ):
        acts.append(act)
        with never_reading_the_archive(monkeypatch):
            latest = run(agent, f"Round {number}. {logs.prose(1_500)}")
        archive()

    with never_reading_the_archive(monkeypatch):
        markup(signed_in("operator").get("/"))
        api.post(f"/approvals/{Approval.objects.get().pk}", {"decision": "approve"})
        work()
        api.post("/sessions/fleet/reset")
    latest.refresh_from_db()
    assert latest.status == "done"
    assert not any(event.payload["is_error"] for event in events(session, "TOOL_RESULT"))

    archive()
    with never_reading_the_archive(monkeypatch):
        acts.append(call("stop_instance", id="i-2"))
        assert run(agent, "Again.").status == "done"
    assert any(ORDER in "".join(said(request)) for request in model.requests[-3:])

    seq = next(s for s in archived(session) if get_event(session, s).event_type == "OBSERVATION")

    def look_back():
        acts.extend([call("read_event", seq=seq), call("search_history", query="pending i-0")])
        assert run(agent).status == "done"
        return [event.body for event in events(session, "TOOL_RESULT")[-2:]]

    assert [result.is_error for result in look_back()] == [False, False]
    with archive_unmounted():
        for result in look_back():
            assert result.is_error and "The archive cannot be reached" in result.text


def test_a_conversation_stays_whole_until_it_is_idle_and_then_goes_on_from_the_archive(
    model, acts, monkeypatch
):
    agent = make_agent(model, "memory = false")
    chat = open_conversation(agent.name, "u1")
    for session in (agent.main_session, chat):
        assert run(agent, "Zeppelin.", session=session).status == "done"
    assert archive().events == 0

    archive_idle()
    assert archived(agent.main_session) == []
    assert archived(chat) == [event.seq for event in events(chat) if not event.slot]

    with archive_unmounted():
        give_feedback(chat, "Be brief.", actor=OPERATOR, wake=False)
        assert "The archive cannot be reached" in run(agent, "Hello?", session=chat).error
    assert run(agent, "Again.", session=chat).status == "done"
    assert "Zeppelin." in "".join(said(model.requests[-1]))
    call_command("verify")


def test_a_conversation_that_waits_for_a_person_is_not_idle(model, tools, acts):
    agent = make_agent(model, "memory = false\n" + tools.fleet)
    acts.append(call("delete_volume", id="v-1"))
    assert run(agent, "Tidy.", session=open_conversation(agent.name, "u1")).status == "waiting"

    assert archive_idle().events == 0
