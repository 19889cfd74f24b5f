"""What an operator's buttons and forms do."""

from datetime import timedelta

import pytest
from django.utils import timezone

from agents_app.oversight.pausing import pause_agent
from sessions_app.actions.orders import standing_orders
from sessions_app.actions.state import read_state, replace_state
from sessions_app.models import Session
from tests.support.agents import events, run, said, said_undated, types, work
from tests.support.model_server import say
from tests.support.pages import HTMX, markup, words


@pytest.fixture
def press(operator, fleet):
    def post(action, **fields):
        url = action if action.startswith("/") else f"/sessions/fleet/{action}"
        return operator.post(url, fields, headers=HTMX)

    return post


def test_feedback_reaches_the_model_as_it_was_typed(press, fleet, model):
    assert press("say", text="At most 6.\r\n  No spot instances.").status_code == 204
    work()
    assert said_undated(model.requests[0])[-1].endswith("At most 6.\n  No spot instances.")
    assert events(fleet, "FEEDBACK")[0].actor == "user:operator"


def test_scope_and_expiry_apply_only_to_a_standing_order(press, fleet):
    press("say", text="Once.", scope="agent", lifetime="1h")
    assert standing_orders(fleet) == {}

    press("say", text="Always.", standing="on", scope="agent", lifetime="1h")
    [order] = [event.body for event in standing_orders(fleet).values()]
    assert order.agent_wide
    assert timedelta(minutes=50) < order.expires_at - timezone.now() <= timedelta(hours=1)


def test_a_standing_order_is_listed_until_it_is_retired(press, operator, fleet):
    press("say", text="Never email suppliers.", standing="on")
    [order_id] = standing_orders(fleet)
    assert f"orders/{order_id}/retire" in markup(operator.get("/sessions/fleet/"))
    press(f"orders/{order_id}/retire")
    assert standing_orders(fleet) == {}
    assert "Order retired" in words(markup(operator.get("/sessions/fleet/")))


def test_a_conversation_takes_plain_messages_unless_feedback_is_chosen(press):
    url = press("/agents/fleet/conversations")["HX-Redirect"]
    press(url + "say", text="Hello")
    press(url + "say", text="Be brief", feedback="on")
    conversation = Session.objects.get(user="operator")
    assert types(conversation)[-2:] == ["USER_MSG", "FEEDBACK"]


def test_a_refusal_is_a_sentence_and_stores_nothing(press, fleet):
    answer = press("say", text="word " * 5_000, standing="on")
    assert (answer.status_code, answer["Content-Type"]) == (422, "text/plain; charset=utf-8")
    assert b"budget" in answer.content
    assert press("say", text=" ").content == b"The message is empty."
    assert events(fleet, "FEEDBACK") == []


def test_an_edit_of_the_state_does_not_overwrite_one_that_it_has_not_seen(press, operator, fleet):
    assert 'name="if_seq" value="0"' in markup(operator.get("/sessions/fleet/state"))
    replace_state(fleet, {"by": "agent"}, actor="agent:fleet")
    assert press("state", state='{"by": "me"}', if_seq=0).status_code == 409

    press("state", state='{"by": "me"}', if_seq=read_state(fleet)[1])
    assert read_state(fleet)[0] == {"by": "me"}


@pytest.mark.parametrize("state", ['{"a": ', "[1]", "[" * 100_000])
def test_a_state_must_be_a_json_object(press, state):
    answer = press("state", state=state, if_seq=0)
    assert (answer.status_code, b"JSON" in answer.content) == (422, True)


def test_run_now_is_refused_during_a_pause(press, model):
    press("pause")
    assert b"paused" in press("run").content
    press("resume")
    assert press("run?open")["HX-Redirect"] == "/sessions/fleet/"
    work()
    assert len(model.requests) == 1


def test_a_halted_agent_can_be_resumed_from_its_thread(press, operator, agent):
    pause_agent(agent, actor="console", reason="The key was refused.")
    assert "/agents/fleet/resume" in markup(operator.get("/sessions/fleet/"))
    press("/agents/fleet/resume")
    agent.refresh_from_db()
    assert not agent.paused


def test_a_reset_clears_the_context(press, agent, model):
    run(agent, "The password is swordfish")
    press("reset")
    run(agent, "Hello again")
    assert "swordfish" not in str(model.requests[-1])


def test_a_summary_can_be_asked_for_inspected_and_corrected(press, operator, agent, fleet, model):
    for host in ("db-17", "db-18", "db-19"):
        run(agent, f"Host {host} is slow. " + "It has been slow all week. " * 60)
    model.script(say("- Some hosts are slow."))
    press("summarise")
    work()

    [summary] = events(fleet, "SUMMARY")
    url = f"/sessions/fleet/inspect/{summary.seq}/"
    page = words(markup(operator.get(url)))
    assert f"Tokens before ~{summary.body.tokens_before:,} Tokens after ~{summary.tokens}" in page
    assert "db-17" in page.partition("Identifiers that it dropped")[2].partition("The source")[0]

    corrected = press(f"summaries/{summary.seq}/correct", text="- db-17 is slow.")["HX-Redirect"]
    assert "Correct this summary" in markup(operator.get(corrected))
    assert "No model reads this summary now" in markup(operator.get(url))
    run(agent)
    assert "- db-17 is slow." in said(model.requests[-1])[1]


def test_a_fork_opens_paused_and_points_back(press, operator, agent):
    run(agent, "Hello")
    assert press("fork", at=2, model="nope").content == b"There is no model 'nope'."
    url = press("fork", at=2, name="try this", model="main")["HX-Redirect"]
    page = words(markup(operator.get(url)))
    assert "try this Session paused" in page
    assert "A fork of fleet at event 2 , on the model main" in page
