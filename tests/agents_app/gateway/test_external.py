"""An external agent's definition and pages, and that the console never runs it."""

import pytest

from agents_app.models import Run
from agents_app.runs.queue import run_now
from sessions_app.actions.feedback import give_feedback, send_message
from sessions_app.errors import Conflict, Invalid
from tests.support.agents import OPERATOR, events, make_agent, skip_ahead, work
from tests.support.pages import signed_in

SECRET = "sk-" + "a1" * 20


@pytest.fixture
def browser(db):
    return signed_in("operator")


@pytest.mark.parametrize(
    "line",
    [
        'every = "5m"',
        "verdict = true",
        'tools = [{ name = "refund", description = "Pay.", url = "http://127.0.0.1/refund" }]',
    ],
)
def test_a_key_that_would_do_nothing_is_refused_by_name(gateway, line):
    with pytest.raises(Invalid, match=f"agents.support.{line.split()[0]}: "):
        gateway.define(line)


@pytest.mark.parametrize("line", ['models = ["main"]', "any_model = true", 'on_pause = "hold"'])
def test_a_key_of_the_gateway_is_refused_for_an_agent_that_the_console_runs(db, model, line):
    with pytest.raises(Invalid, match=f"agents.fleet.{line.split()[0]}: "):
        make_agent(model, line)


def test_an_agent_cannot_become_external_in_the_middle_of_a_run(gateway, model):
    run_now(make_agent(model), actor=OPERATOR)

    with pytest.raises(Invalid, match="under way"):
        gateway.define(name="fleet")


def test_the_console_never_runs_or_summarises_it(gateway, model, api):
    ann = gateway.customer(user="ann")
    for _ in range(4):
        ann.say("Many words. " * 4000)
    give_feedback(ann.session, "Be brief.", actor=OPERATOR)
    with pytest.raises(Conflict) as refused:
        send_message(ann.session, "Hello.", actor=OPERATOR)
    assert refused.value.code == "agent_external"
    api.post("/agents/support/runs", {}, expect=409)
    api.post("/agents/support/triggers", {"reason": "now"}, expect=409)
    for _ in range(2):
        work()
        skip_ahead(3600)

    assert (Run.objects.count(), len(model.requests)) == (0, 4)


def test_the_pages_mark_it_and_offer_no_run(gateway, browser):
    ann = gateway.customer()
    ann.say("Hello.")

    for path in ("/", "/sessions/support/", ann.session.get_absolute_url()):
        page = browser.get(path).text
        assert "This agent runs elsewhere" in page
        assert not any(words in page for words in ("Run now", "New conversation", "Summarise now"))


def test_feedback_is_queued_and_then_seen_in_a_request_that_the_inspector_shows(gateway, browser):
    ann = gateway.customer(user="ann")
    ann.say(f"My key is {SECRET}.")
    thread = ann.session.get_absolute_url()
    assert '<input type="hidden" name="feedback"' in browser.get(thread).text

    give_feedback(ann.session, "Tell her to revoke it.", actor=OPERATOR)
    assert ">queued<" in browser.get(thread).text
    ann.say("Now what?")
    page = browser.get(thread).text
    assert ">queued<" not in page
    assert "seen in step 1" in page

    seq = events(ann.session, "MODEL_CALL")[-1].seq
    inspector = browser.get(f"{thread}inspect/{seq}/").text
    for words in ("Verified", "The forwarded request", "Tell her to revoke it.", "[masked:"):
        assert words in inspector
    assert SECRET not in inspector


def test_the_api_marks_it_as_external(gateway, api):
    assert api.get("/agents/support")["external"] is True
