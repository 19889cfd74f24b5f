from datetime import timedelta

import pytest
from django.utils import timezone

from sessions_app.models import Job
from tests.support.agents import make_agent, run, work
from tests.support.model_server import call, say
from tests.support.pages import markup, signed_in, words

RULE = '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"'


@pytest.fixture
def busy(api, model, tools):
    """An agent that had one call approved, which failed, and waits with another."""
    tools.answers["/stop/i-1"] = (500, "Down")
    agent = make_agent(model, f'digest = "daily"\nmemory = false\n{tools.fleet}{RULE}')
    model.script(call("stop_instance", id="i-1"), say("No luck."), call("stop_instance", id="i-2"))
    run(agent)
    [first] = api.get("/approvals", status="pending")["approvals"]
    api.post(f"/approvals/{first['id']}", {"decision": "approve"})
    work()
    run(agent)
    return agent


def test_a_digest_is_counted_from_the_log_with_no_model(api, busy, model):
    asked = len(model.requests)

    digest = api.get("/agents/fleet/digest", span="weekly")
    page = words(markup(signed_in("viewer").get("/agents/fleet/digest/?span=weekly")))

    assert (digest["decided"]["calls_approved"], digest["waiting"]["approvals"]) == (1, 1)
    assert [each["reason"] for each in digest["worth_reading"]] == ["A tool failed"]
    for said in (
        "1 session, 1 run, 1 tool call",
        "in 3 model calls",
        "Approved 1 call",
        "1 approval",
    ):
        assert said in page
    assert len(model.requests) == asked


def test_a_day_with_nothing_says_so(api, busy):
    page = words(markup(signed_in("viewer").get("/agents/fleet/digest/?day=2020-02-02")))

    assert "Did Nothing" in page and "Decided nothing" in page
    api.get("/agents/fleet/digest", expect=422, day="0001-01-01")


def test_it_is_sent_each_morning_until_it_is_switched_off(api, busy, tools):
    pager = {"service": "webhook", "settings": {"url": f"{tools.url}/pager"}, "default": True}
    api.send("PUT", "/channels/team", pager)
    due = Job.objects.filter(kind="digest")
    assert due.get().due_at.hour == 8

    due.update(due_at=timezone.now() - timedelta(seconds=1))
    work()

    [sent] = [hit for hit in tools.hits("/pager") if "daily digest" in str(hit.body)]
    assert "Waiting: 1 approval" in str(sent.body) and "/agents/fleet/digest/" in str(sent.body)
    assert due.get().due_at > timezone.now()
    api.send("PATCH", "/agents/fleet/definition", {"changes": {"digest": None}})
    assert not due.exists()


def test_analytics_covers_a_range_of_days(api, busy):
    today = timezone.now().date()
    days = {"since": today - timedelta(days=9), "until": today}

    report = api.get("/analytics", **days)

    assert (len(report["intervals"]), report["totals"]["signals"]) == (10, {"tool_errors": 1})
    assert "Tool errors 1" in words(markup(signed_in("viewer").get("/analytics/", days)))
    api.get("/analytics", expect=422, since=today, until=today - timedelta(days=1))
    api.get("/analytics", expect=422, since=today)
