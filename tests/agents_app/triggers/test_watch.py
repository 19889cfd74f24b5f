from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from agents_app.events import Trigger
from agents_app.models import Agent, Alert, Run, Watch
from agents_app.triggers.watch import fire_trigger
from sessions_app.log.event import Draft
from sessions_app.models import Job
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
from tests.support.pages import markup, signed_in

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


def speak_in(api, session, text, **details):
    api.post("/sessions", {"name": session, "agent": "fleet", **details})
    message = {"event_type": "USER_MSG", "payload": {"text": text}}
    api.post(f"/sessions/{session}/events", {"events": [message]})
    settle()


def heard_by(name):
    session = Agent.objects.get(name=name).main_session
    return [event.body.payload.get("text") for event in events(session, "TRIGGER")]


def test_all_of_an_agents_sessions_can_be_watched_from_now_on_but_no_fork(model, api):
    make_agent(model, "memory = false")
    speak_in(api, "old", "Before.")
    watchers = watching("all", "fleet", "USER_MSG", ', sessions = "all"')
    apply_text(
        agent_file(model, "memory = false" + watchers + watching("main", "fleet", "USER_MSG"))
    )

    for session, text in (("old", "After."), ("new", "New."), ("fleet", "Main.")):
        speak_in(api, session, text)
    api.post("/sessions/new/forks", {"at": 1, "name": "what-if"})
    speak_in(api, "what-if", "Forked.")
    assert (heard_by("all"), heard_by("main")) == (["After.", "New.", "Main."], ["Main."])

    apply_text(agent_file(model, "memory = false" + watching("all", "fleet", "USER_MSG")))
    speak_in(api, "new", "Unwatched.")
    assert len(heard_by("all")) == 3


def test_forgetting_a_user_reaches_what_a_watcher_was_told(model, api):
    watcher = watching("all", "fleet", "USER_MSG", ', sessions = "all"')
    make_agent(model, "memory = false" + watcher)
    speak_in(api, "chat-customer-7", "A private matter.", user="customer-7")
    assert heard_by("all") == ["A private matter."]

    api.post("/forget", {"scope": "user:customer-7"})
    settle()

    left = str([api.get("/sessions/all/events"), *Watch.objects.values()])
    assert "private" not in left and "customer-7" not in left
    assert not Job.objects.filter(failures__gt=0).exists()


def test_the_settings_form_has_every_trigger_setting(model):
    agent = make_agent(model, watching("other", "fleet", "ALERT"))
    admin, url = signed_in("admin"), "/agents/fleet/settings/"
    typed = {
        "instructions": agent.definition.instructions,
        "model": "main",
        "cron": "0 7 * * *",
        "timezone": "Europe/Berlin",
        "debounce": "30s",
        "max_quiet": "0s",
        "ignore_changes": "now, instances.uptime",
        "on_agent": ["other", ""],
        "on_sessions": ["all", "main"],
        "on_event_type": ["ALERT", "ALERT"],
        "on_when": ["payload.severity == 'critical'", ""],
    }
    assert admin.post(url, typed | {"version": 1}).status_code == 302

    saved = Agent.objects.get(name="fleet").definition
    assert (saved.cron, saved.debounce, saved.max_quiet) == ("0 7 * * *", 30, 0)
    assert saved.ignore_changes == ("now", "instances.uptime")
    assert [(each.agent, each.sessions) for each in saved.on] == [("other", "all")]
    page = markup(admin.get(url))
    assert all(f'name="{field}"' in page for field in typed) and "payload.severity" in page

    admin.post(url, typed | {"version": 2, "on_agent": ["", ""]})
    assert Agent.objects.get(name="fleet").definition.on == ()
