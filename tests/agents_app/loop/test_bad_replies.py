import json
from base64 import b64encode

import pytest
from django.core.management import call_command

from agents_app.models import Alert
from tests.support.agents import events, make_agent, run, said
from tests.support.model_server import alternation_violations, call, calls, fail, say

pytestmark = pytest.mark.usefixtures("db")

AS_TEXT = say('<tool_call>{"name": "stop_instance", "arguments": {"id": "i-1"}}</tool_call>')


@pytest.fixture
def fleet(model, tools):
    return make_agent(model, tools.fleet)


def test_broken_arguments_are_logged_raw_but_never_run_or_sent_again(fleet, model, tools):
    model.script(calls(("stop_instance", '{"id": "i-')))

    run(fleet)

    assert tools.received == []
    assert events(fleet.main_session, "TOOL_CALL")[0].body.raw_arguments == '{"id": "i-'
    *_, reply, result = model.requests[1]["messages"]
    assert json.loads(reply["tool_calls"][0]["function"]["arguments"]) == {}
    assert result["content"].startswith("Not run.")


def test_a_call_cut_off_by_the_output_limit_is_not_run(fleet, model, tools):
    model.script(calls(("stop_instance", '{"id": "i-1"}'), finish="length"))

    run(fleet)

    assert tools.received == []
    assert "max_output_tokens" in events(fleet.main_session, "WARNING")[0].body.text


def test_calls_pair_by_our_own_ids_and_the_providers_are_kept(fleet, model, tools):
    tools.answers |= {"/stop/a": "A", "/stop/b": "B", "/stop/c": "C"}
    model.script(
        calls(
            *[("stop_instance", {"id": x}, i) for x, i in zip("abc", ["1", "1", ""], strict=True)]
        )
    )

    run(fleet)

    logged = [event.body for event in events(fleet.main_session, "TOOL_CALL")]
    assert [each.provider_id for each in logged] == ["1", "1", ""]
    assert len({each.call_id for each in logged}) == 3
    assert said(model.requests[1], "tool") == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (
            call("reboot.world"),
            "There is no tool 'reboot.world'. You have: get_status, stop_instance",
        ),
        (call("stop_instance"), "'id' is a required property"),
        (call("stop_instance", id=5), "arguments.id: 5 is not of type 'string'"),
        (call("stop_instance", id="[masked:api-key]"), "masked secret"),
        (calls(("stop_instance", '{"id":' * 60 + "1" + "}" * 60)), "nested more than 50 deep"),
    ],
)
def test_a_call_that_cannot_be_run_gets_a_result_to_act_on(fleet, model, tools, reply, advice):
    model.script(reply)

    assert run(fleet).status == "done"

    assert advice in said(model.requests[1], "tool")[0]
    assert tools.received == []


def test_a_call_written_as_text_is_prompted_again(fleet, model, tools):
    model.script(AS_TEXT, call("stop_instance", id="i-1"))

    assert run(fleet).status == "done"

    assert "nothing was run" in said(model.requests[1])[-1]
    assert len(tools.received) == 1


def test_the_prompting_is_bounded(fleet, model, tools):
    model.respond = lambda body: AS_TEXT

    assert "as text" in run(fleet).error
    assert (len(model.requests), tools.received) == (3, [])


def test_the_same_call_over_and_over_stops_the_run_with_an_alert(fleet, model, tools):
    model.respond = lambda body: call("stop_instance", id="i-1")

    assert "kept calling stop_instance" in run(fleet).error
    assert (len(tools.received), Alert.objects.count()) == (4, 1)

    model.respond = lambda body: say("Sorry.")
    assert run(fleet).status == "done"


def test_failure_after_failure_stops_the_run(fleet, model):
    model.respond = lambda body: call(f"guess_{len(model.requests)}")
    assert "every tool call failed in 5 steps" in run(fleet).error


def test_reasoning_is_logged_and_sent_back_beside_its_call(fleet, model):
    model.script(calls(("get_status", {}), reasoning="I should look first."))

    run(fleet)

    [thinking] = events(fleet.main_session, "ASSISTANT_MSG")[0].body.thinking
    assert thinking.text == "I should look first."
    assert model.requests[1]["messages"][-2]["reasoning_content"] == "I should look first."


def test_a_picture_that_the_provider_refuses_does_not_break_later_requests(fleet, model, api):
    picture = {"media_type": "image/png", "data": b64encode(b"\x89PNG but broken").decode()}
    message = {"event_type": "USER_MSG", "payload": {"text": "Look.", "images": [picture]}}
    api.post("/sessions/fleet/events", {"events": [message]})
    refusal = fail(400, "Could not process image.")
    model.respond = lambda body: refusal if "image_url" in str(body) else say("I cannot see it.")

    assert [run(fleet).status for _ in range(2)] == ["done", "done"]

    assert ["image_url" in str(request) for request in model.requests] == [True, False, False]
    assert "Look.\n[1 image(s) left out.]" in said(model.requests[-1])
    call_command("verify")


def test_an_empty_reply_ends_the_run_and_breaks_nothing(fleet, model):
    model.script(say(""))
    assert [run(fleet).status for _ in range(2)] == ["done", "done"]


def test_nul_and_half_a_surrogate_pair_from_a_model_break_nothing(fleet, model):
    model.script(calls(("stop\0\ud83d", '{"id": "\\ud83d\\u0000"}'), text="Odd \0 \udc00"))
    assert [run(fleet).status for _ in range(2)] == ["done", "done"]


def test_a_server_that_demands_alternation_gets_it(model, tools):
    agent = make_agent(
        model, 'observe = "get_status"' + tools.fleet, model_extra="strict_alternation = true"
    )
    model.script(call("get_status"))

    run(agent, "One.")
    run(agent, "Two.")

    assert [alternation_violations(request) for request in model.requests] == [[]] * 3


@pytest.mark.parametrize(
    "refusal", [fail(401, "Bad key."), fail(429, "No quota.", code="insufficient_quota")]
)
def test_a_bad_key_or_an_exhausted_quota_pauses_the_agent_with_an_alert(fleet, model, api, refusal):
    model.script(refusal)

    assert run(fleet).status == "failed"

    assert api.get("/agents/fleet")["paused"]
    [alert] = api.get("/alerts")["alerts"]
    assert alert["severity"] == "critical"
    assert len(model.requests) == 1
