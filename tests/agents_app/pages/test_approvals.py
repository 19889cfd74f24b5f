"""Approvals, unknown outcomes and alerts, in the thread and the inbox."""

import re
from urllib.parse import unquote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.approvals import pending
from agents_app.oversight.pausing import pause_agent
from sessions_app.actions.sessions import fork_session, open_conversation, set_paused
from tests.support.agents import events, run, said, skip_ahead, work
from tests.support.model_server import call
from tests.support.pages import HTMX, markup, words

BOTH = ("/inbox/", "/sessions/fleet/")


def decide(client, request, decision, **fields):
    form = {"decision": decision, **fields}
    return client.post(f"/inbox/approvals/{request.pk}", form, headers=HTMX)


def read(client, page):
    return words(markup(client.get(page)))


def stopped(tools):
    return [request.target for request in tools.hits("/stop")]


def test_a_card_shows_all_that_the_approver_needs(ask, operator):
    [request] = ask("i-1", text="Nobody needs it.", reasoning="The flag is off.")
    card = words(markup(operator.get("/inbox/")))
    for expected in (
        'id "i-1"',
        "Nobody needs it.",
        "The flag is off.",
        "Work is still queued.",
        "when observation.pending_tasks > 0",
        '"pending_tasks": 59',
        f"expires {request.expires_at:%H:%M:%S}",
    ):
        assert expected in card
        assert expected in read(operator, "/sessions/fleet/")


def test_arguments_are_shown_whole_and_stay_text(agent, model, operator):
    long = "a" * 9_000 + "<b>in the middle</b>" + "z" * 9_000
    model.script(call("delete_volume", id="v-1", items=[1, "1", 3, 4], script=long))
    run(agent)
    page = markup(operator.get("/inbox/"))
    assert "<b>in the middle" not in page
    assert f'items (4) [1, "1", 3, 4] script "{long}"' in words(page)


def test_approving_runs_the_call_and_the_card_says_who_did(ask, operator, viewer, tools):
    [request] = ask("i-1")
    answer = decide(operator, request, "approve", arguments='{\r\n "id": "i-1"}', note="Go on")
    work()
    assert (answer.status_code, stopped(tools)) == (204, ["/stop/i-1"])
    for page in BOTH:
        assert "Approved by operator" in read(viewer, page)
        assert read(viewer, page).count("Go on") == 1
        assert "/inbox/approvals/" not in markup(operator.get(page))


@pytest.mark.parametrize("button", ["approve_edited", "approve"])
def test_an_edit_is_what_runs_and_the_card_shows_both(ask, operator, tools, button):
    [request] = ask("i-1")
    decide(operator, request, button, arguments='{\r\n"id": "i-2"}')
    work()
    assert stopped(tools) == ["/stop/i-2"]
    assert re.search(r'as edited: id "i-2".*asked for: id "i-1"', read(operator, "/inbox/"))


def test_a_bad_answer_is_refused_with_its_cause_and_decides_nothing(ask, operator):
    [request] = ask("i-1")
    for decision, fields, cause in (
        ("approve_edited", {"arguments": '{"id": '}, "not JSON"),
        ("approve", {"arguments": "{half an edit"}, "Arguments: This is not JSON"),
        ("approve_edited", {"arguments": ""}, "not JSON"),
        ("approve_edited", {"arguments": "[]"}, "JSON object"),
        ("approve_edited", {"arguments": "{}"}, "required"),
        ("approve_edited", {"arguments": " " * 200_001}, "200,000"),
        ("deny", {"note": "n" * 10_001}, "10,000"),
        ("happened", {}, "approve or deny"),
        ("", {}, "required"),
    ):
        answer = decide(operator, request, decision, **fields)
        assert (answer.status_code, cause in answer.content.decode()) == (422, True), cause
    assert list(pending()) == [request]


def test_a_second_decision_is_told_the_first(ask, operator, admin, model, tools):
    [request] = ask("i-1")
    decide(operator, request, "deny", note="Leave it")
    second = decide(admin, request, "approve")
    work()
    assert second.status_code == 409
    assert "operator has denied stop_instance already. Their note: “Leave it”" in second.text
    assert stopped(tools) == []
    assert "Leave it" in said(model.requests[-1], "user")[-1]


def test_an_expired_request_says_so(ask, operator):
    [request] = ask("i-1")
    skip_ahead(1801)
    assert "has expired" in decide(operator, request, "approve").text
    work()
    assert "Expired, so denied" in read(operator, "/inbox/")


def test_a_batch_decides_exactly_the_requests_that_were_listed(ask, operator, tools):
    ask("i-1", "i-2")
    [link] = re.findall(r'hx-get="(/inbox/batch[^"]*)"', markup(operator.get("/inbox/")))
    listed = markup(operator.get(link.replace("&amp;", "&"), headers=HTMX))
    late = ask("i-3", session=open_conversation("fleet", "operator"))

    ids = re.findall(r'name="id" value="([^"]*)"', listed)
    operator.post("/inbox/batch", {"id": ids, "decision": "approve"})
    work()
    assert (stopped(tools), list(pending())) == (["/stop/i-1", "/stop/i-2"], late)


def test_a_batch_with_a_decided_request_decides_none(ask, operator, admin):
    first, second = ask("i-1", "i-2")
    decide(admin, second, "deny")
    form = {"id": [first.pk, second.pk], "decision": "approve"}
    answer = operator.post("/inbox/batch", form, headers=HTMX)
    assert (answer.status_code, list(pending())) == (409, [first])
    assert answer.text == "admin has denied stop_instance already. Your answer changed nothing."


def test_deny_and_send_does_both_or_neither(ask, operator, model, tools):
    ask("i-1", "i-2")
    assert "Deny and send" in read(operator, "/sessions/fleet/")
    assert operator.post("/sessions/fleet/deny-and-send", {"text": " "}).status_code == 422
    assert pending().count() == 2

    operator.post("/sessions/fleet/deny-and-send", {"text": "Scale up instead."})
    work()
    assert (stopped(tools), pending().count()) == ([], 0)
    assert "Scale up instead." in " ".join(said(model.requests[1], "user"))
    assert "Deny and send" not in read(operator, "/sessions/fleet/")


@pytest.mark.parametrize(
    ("decision", "shown"), [("happened", "It took effect"), ("did_not_happen", "It did not")]
)
def test_an_unknown_outcome_is_settled_in_the_inbox(ask, operator, tools, decision, shown):
    tools.answers["/stop/i-1"] = ...
    decide(operator, *ask("i-1"), "approve")
    work()
    assert f'value="{decision}">{shown}<' in markup(operator.get("/inbox/"))
    decide(operator, pending().get(), decision)
    for page in BOTH:
        assert re.search(f"{shown}[a-z ]*, says operator", read(operator, page))


def test_the_copy_of_a_request_in_a_fork_cannot_be_answered(agent, ask, operator):
    ask("i-1")
    session = agent.main_session
    fork = fork_session(session, at=session.last_seq, actor="user:operator")
    page = markup(operator.get(fork.get_absolute_url()))
    assert "waits for nobody" in page
    assert "/inbox/approvals/" not in page


def test_alerts_are_counted_gravest_first_and_acknowledged_once(agent, operator):
    session = agent.main_session
    for _ in range(3):
        alert = raise_alert(agent, session, "Disk <full>", key="disk", severity="critical")
    raise_alert(agent, session, "Prices fell", key="prices", severity="info")
    assert re.search(r"Critical fleet 3 times.*Disk <full>.*Info.*Pri", read(operator, "/inbox/"))

    url = f"/inbox/alerts/{alert.pk}"
    assert url in markup(operator.get("/sessions/fleet/"))
    answers = [operator.post(url, {"note": "On it"}, headers=HTMX).status_code for _ in "12"]
    assert answers == [204, 409]
    assert [e.body.comment for e in events(session, "ALERT_ACKNOWLEDGED")] == ["On it"]
    assert "Disk" not in read(operator, "/inbox/")
    assert "Acknowledged by operator" in read(operator, "/sessions/fleet/")


def test_what_waits_is_counted_on_every_page_and_leads_the_home_page(agent, ask, viewer):
    assert "Needs a person" not in read(viewer, "/")
    ask("i-1")
    raise_alert(agent, agent.main_session, "Disk full", key="disk")
    for page in (*BOTH, "/", "/inbox/count", "/agents/fleet/", "/sessions/fleet/inspect/1/"):
        assert "Inbox 2 waiting" in read(viewer, page), page
    assert re.search("Needs a person 2 .*stop_instance.*Disk full.*Agents 1", read(viewer, "/"))


def test_deny_and_send_answers_only_the_requests_that_it_names(ask, operator, admin, agent):
    first, second, third = ask("i-1", "i-2", "i-3")
    decide(admin, first, "approve")
    url, form = "/sessions/fleet/deny-and-send", {"text": "Stop nothing."}
    late = operator.post(url, form | {"id": [first.pk, second.pk]}, headers=HTMX)
    assert (late.status_code, "admin has approved" in late.text) == (409, True)
    assert (events(agent.main_session, "FEEDBACK"), list(pending())) == ([], [second, third])

    part = operator.post(url, form | {"id": second.pk}, headers=HTMX)
    assert "still waits" in unquote(part["Harness-Notice"])
    assert list(pending()) == [third]


def test_a_decision_during_a_pause_says_which_pause_holds_it_up(ask, operator, agent):
    first, second, third = ask("i-1", "i-2", "i-3")
    assert "Harness-Notice" not in decide(operator, first, "approve")
    set_paused(agent.main_session, True, actor="user:admin")
    assert "Approval fleet Paused" in read(operator, "/inbox/")
    assert "session fleet is" in unquote(decide(operator, second, "approve")["Harness-Notice"])
    pause_agent(agent, actor="user:admin")
    assert "agent fleet is" in unquote(decide(operator, third, "approve")["Harness-Notice"])


def test_more_cards_cost_the_inbox_no_more_queries(ask, admin, agent):
    def queries():
        with CaptureQueriesContext(connection) as made:
            markup(admin.get("/inbox/"))
        return len(made)

    def one_more(number):
        session = open_conversation("fleet", "operator")
        decide(admin, ask("i-1", "i-2", session=session, text="Idle.")[0], "deny")
        raise_alert(agent, session, "Disk full", key=f"disk-{number}")

    one_more(0)
    for_one = queries()
    for number in range(1, 6):
        one_more(number)
    assert queries() <= for_one
    home = markup(admin.get("/"))
    assert (home.count('id="request-'), "See all 12" in home) == (4, True)


def test_a_card_gives_each_reason_once_above_its_rule(fleet_with, model, admin):
    rule = '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"\nreason = "{}"\n'
    model.script(call("stop_instance", id="i-1"))
    run(fleet_with(rule.format("It is Friday.") + rule.format("It is late.")))
    page = markup(admin.get("/inbox/"))
    assert page.count("It is Friday.") == 1
    assert re.search("Friday.*/rules/0/.*late.*/rules/1/.*still queued.*/rules/2/", page, re.DOTALL)
