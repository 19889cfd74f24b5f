from datetime import timedelta

import pytest
from django.db.models import F

from agents_app.models import Alert
from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.notifications import keep_heartbeat
from tests.support.agents import make_agent, run, said, skip_ahead, types, work
from tests.support.model_server import call, say

pytestmark = pytest.mark.usefixtures("db")


@pytest.fixture
def fleet(model, tools, monkeypatch):
    address = tools.url.replace("http", "json")
    monkeypatch.setenv("FLEET_NOTIFY", f"{address}/pager, {address}/chat")
    return make_agent(model, 'notify_env = "FLEET_NOTIFY"' + tools.fleet)


def alert(agent, model, text="Disk is full.", **more):
    model.script(call("raise_alert", text=text, **more), say("Told them."))
    run(agent)


def test_the_same_alert_forty_times_is_counted_and_sent_once(fleet, model, tools, api):
    for number in range(40):
        alert(fleet, model, f"Disk is {60 + number}% full.", key="disk")

    [listed] = api.get("/alerts", status="open")["alerts"]
    assert (listed["count"], types(fleet.main_session).count("ALERT")) == (40, 1)
    assert [request.target for request in tools.received] == ["/pager", "/chat"]
    link = f"http://127.0.0.1:8000{fleet.main_session.get_absolute_url()}?at={listed['seq']}"
    assert tools.received[0].body["message"].splitlines() == ["Disk is 60% full.", link]
    assert "already open, raised 40 times" in said(model.requests[-1], "tool")[-1]


def test_an_alert_that_grows_more_severe_is_sent_again(fleet, model, tools):
    alert(fleet, model, key="disk")
    alert(fleet, model, key="disk", severity="critical")
    assert [each.body["title"] for each in tools.hits("/pager")] == [
        "Warning from fleet",
        "Critical from fleet",
    ]


def test_acknowledging_tells_the_agent_and_lets_the_alert_be_raised_anew(fleet, model, api):
    alert(fleet, model)
    [listed] = api.get("/alerts")["alerts"]

    api.post(f"/alerts/{listed['id']}/acknowledge", {"note": "Ordered a bigger one."})
    api.post(f"/alerts/{listed['id']}/acknowledge", expect=409)
    alert(fleet, model)

    told = "Your operator acknowledged this alert: Disk is full.\nTheir note: Ordered a bigger one."
    assert told in said(model.requests[-1], "user")
    assert [each["acknowledged_at"] is None for each in api.get("/alerts")["alerts"]] == [
        False,
        True,
    ]


def test_an_alert_that_recurs_on_another_day_is_sent_again(fleet, model, tools):
    alert(fleet, model)
    day = timedelta(days=1)
    Alert.objects.update(created_at=F("created_at") - day, last_raised_at=F("last_raised_at") - day)

    for _ in range(2):
        alert(fleet, model)

    assert len(tools.hits("/pager")) == 2


def test_a_flood_of_different_alerts_pages_only_for_the_first_and_the_critical(fleet, tools):
    for number in range(15):
        raise_alert(fleet, fleet.main_session, "Odd.", key=str(number))
    raise_alert(fleet, fleet.main_session, "Fire.", key="fire", severity="critical")
    work()
    assert (Alert.objects.count(), len(tools.hits("/pager"))) == (16, 11)


def test_a_broken_address_is_retried_alone(fleet, model, tools):
    tools.answers["/pager"] = (500, "Down.")
    alert(fleet, model)
    del tools.answers["/pager"]

    for _ in range(2):
        skip_ahead(5)
        work()

    assert (len(tools.hits("/pager")), len(tools.hits("/chat"))) == (2, 1)


def test_an_approval_request_is_sent_and_reminded_of_once(fleet, model, tools):
    model.script(call("delete_volume", id="v-1"))
    run(fleet)

    for _ in range(4):
        skip_ahead(500)
        work()

    first, reminder = (request.body for request in tools.hits("/pager"))
    assert first["title"] == "fleet asks to run delete_volume"
    assert reminder["title"] == "Reminder: fleet asks to run delete_volume"
    assert '{"id":"v-1"}' in first["message"]


def test_a_test_message_says_whether_it_arrived(fleet, tools, api, monkeypatch):
    assert api.post("/agents/fleet/test-notification") == {"sent": 2}

    tools.answers["/chat"] = (500, "Down.")
    assert "not delivered" in api.post("/agents/fleet/test-notification", expect=502)["detail"]
    monkeypatch.delenv("FLEET_NOTIFY")
    assert (
        "FLEET_NOTIFY is not set"
        in api.post("/agents/fleet/test-notification", expect=409)["detail"]
    )


def test_the_heartbeat_is_pinged_once_a_minute(tools, settings):
    settings.HARNESS_HEARTBEAT_URL = f"{tools.url}/ping"
    for _ in range(6):
        keep_heartbeat()
        work()
        skip_ahead(30)
    assert len(tools.hits("/ping")) == 3


def test_an_alert_is_cut_to_what_the_service_takes_and_keeps_its_link(
    fleet, model, tools, monkeypatch
):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 2_000)

    alert(fleet, model, "Disk is full. " * 280)
    work()

    sent = tools.received[0].body["message"]
    assert len(sent) <= 2_000 and "/sessions/fleet/?at=" in sent.splitlines()[-1]
