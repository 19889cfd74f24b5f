from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from agents_app.events import Trigger
from agents_app.models import Alert, Run
from agents_app.triggers.watch import fire_trigger
from sessions_app.log.event import Draft
from tests.support.agents import (
    agent_file,
    apply_text,
    events,
    make_agent,
    run,
    said_undated,
    skip_ahead,
    work,
)
from tests.support.model_server import call, say

pytestmark = pytest.mark.usefixtures("db")


def settle():
    for _ in range(8):
        work()
        skip_ahead(60)


def test_a_burst_of_200_triggers_makes_one_run_that_sees_them_all(model, api):
    make_agent(model, 'debounce = "30s"')

    for number in range(200):
        api.post("/agents/fleet/triggers", {"reason": "spike", "payload": {"n": number}}, 202)
        work(jobs=False)
    assert model.requests == []
    settle()

    assert (Run.objects.count(), len(model.requests)) == (1, 1)
    assert said_undated(model.requests[0], "user") == [
        f'Trigger from a webhook: spike\n{{"n":{n}}}' for n in range(200)
    ]


def test_a_steady_stream_cannot_put_the_run_off_for_ever(model, api):
    make_agent(model, 'debounce = "30s"')
    api.post("/agents/fleet/triggers", expect=202)
    Run.objects.update(created_at=F("created_at") - timedelta(seconds=301))

    api.post("/agents/fleet/triggers", expect=202)

    assert Run.objects.get().due_at < timezone.now()


def test_triggers_that_a_run_has_missed_make_one_more_run(model):
    agent = make_agent(model)

    def trigger_meanwhile(body):
        for number in range(3):
            fire_trigger(agent, Draft(Trigger(reason=f"late {number}")), actor="token:ci")
        return say("Done.")

    model.script(trigger_meanwhile)
    run(agent)
    settle()

    assert (Run.objects.count(), str(model.requests[1]).count("late ")) == (2, 3)


def test_a_senders_retry_wakes_nobody(model, api):
    make_agent(model)
    for _ in range(2):
        api.post("/agents/fleet/triggers", {"reason": "spike", "event_id": "delivery-1"}, 202)
        settle()
    assert Run.objects.count() == 1


def watching(name, source, event_type, when=""):
    return f"""
[agents.{name}]
model = "main"
instructions = "Watch."
on = [{{ agent = "{source}", event_type = "{event_type}"{when} }}]
"""


def test_an_event_in_another_agents_session_wakes_an_agent_with_its_correlation_id(model):
    fleet = make_agent(
        model, watching("oncall", "fleet", "ALERT", ", when = \"payload.severity == 'critical'\"")
    )
    for severity in ("info", "critical"):
        model.script(
            call("raise_alert", text=f"It is {severity}.", severity=severity), say("Done.")
        )
        cause = run(fleet)
        settle()

    woken = Run.objects.get(agent__name="oncall")
    assert (woken.trigger, woken.correlation_id) == ("trigger", cause.correlation_id)
    assert "It is critical." in said_undated(model.requests[-1], "user")[0]


def test_earlier_events_wake_nobody(model):
    run(make_agent(model))
    apply_text(agent_file(model, watching("oncall", "fleet", "RUN_ENDED")))
    settle()
    assert Run.objects.count() == 1


def test_two_agents_that_wake_each_other_stop_at_the_depth_limit(model):
    mutual = 'on = [{ agent = "echo", event_type = "RUN_ENDED" }]' + watching(
        "echo", "fleet", "RUN_ENDED"
    )
    fleet = make_agent(model, mutual)

    run(fleet)
    settle()

    assert sorted(Run.objects.values_list("depth", flat=True)) == [0, 1, 2, 3]
    assert Alert.objects.count() == 1
    assert "waking in a loop" in events(fleet.main_session, "ALERT")[0].body.text


def test_agents_that_watch_each_others_triggers_stop_too(model, api):
    mutual = 'on = [{ agent = "echo", event_type = "TRIGGER" }]'
    fleet = make_agent(model, mutual + watching("echo", "fleet", "TRIGGER"))

    api.post("/agents/fleet/triggers", expect=202)
    settle()

    assert [event.body.depth for event in events(fleet.main_session, "TRIGGER")] == [0, 2]
