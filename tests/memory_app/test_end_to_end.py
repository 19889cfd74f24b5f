import pytest

from memory_app.models import Memory
from sessions_app.actions.sessions import open_conversation, open_session
from tests.support.agents import make_agent, run, work
from tests.support.memories import (
    eager_agent,
    every_request_rebuilds,
    extractions,
    extractor_says,
    last_step,
    stored,
    tell,
)

pytestmark = pytest.mark.usefixtures("db")

NINE, TEN = "The deploy freeze starts at 9.", "The deploy freeze starts at 10."


def press(browser, verb, memory):
    page = browser.post(f"/admin/memory_app/memory/{memory.pk}/do/{verb}/", follow=True)
    assert "tone-good" in page.text
    work()


def test_feedback_to_one_agent_is_approved_reaches_another_is_superseded_and_is_retracted(
    model, admin_browser
):
    fleet, billing = eager_agent(model), eager_agent(model, name="billing")
    desk = open_session("desk", agent="billing")

    extractor_says(model, [{"text": NINE, "scope": "shared"}])
    tell(fleet.main_session, f"Tell the others: {NINE}")
    nine = Memory.objects.get()
    run(billing, "When does the deploy freeze start?", desk)
    assert NINE not in last_step(model)
    assert NINE in admin_browser.get("/admin/memory_app/memory/review/").text

    press(admin_browser, "approve", nine)
    saw_it = run(billing, "And when is the deploy freeze today?", desk)
    assert NINE in last_step(model)
    assert saw_it.id in admin_browser.get(f"/admin/memory_app/memory/{nine.pk}/runs/").text

    extractor_says(model, [{"text": TEN, "cites": "now at 10", "replaces": nine.pk}])
    tell(fleet.main_session, "The freeze is now at 10.")
    ten = Memory.objects.get(status="proposed")
    press(admin_browser, "approve", ten)
    assert stored() == [(NINE, "shared", "superseded"), (TEN, "shared", "active")]
    run(billing, "Carry on.", desk)
    assert TEN in last_step(model).partition("this memory was superseded")[2]

    press(admin_browser, "retract", ten)
    run(billing, "Carry on.", desk)
    assert TEN in last_step(model).partition("this memory was retracted")[2]
    run(billing, "When does the deploy freeze start?")
    assert "long-term memory" not in last_step(model)
    assert every_request_rebuilds(desk)
    assert every_request_rebuilds(fleet.main_session)


def test_a_preference_stated_in_one_conversation_opens_the_next_and_no_one_elses(model):
    helper = make_agent(model)
    extractor_says(model, [{"text": "The user prefers metric units.", "cites": "metric"}])

    run(helper, "I like metric units, by the way.", open_conversation("fleet", "u1"))
    assert extractions(model) == []
    run(helper, "How far is the moon?", open_conversation("fleet", "u1"))

    assert "The user prefers metric units." in last_step(model)
    assert stored() == [("The user prefers metric units.", "user:u1", "active")]
    run(helper, "Which units do I prefer? Metric?", open_conversation("fleet", "u2"))
    assert "The user prefers" not in last_step(model)
    run(helper, "Which units does the user prefer? Metric?")
    assert "The user prefers" not in last_step(model)
