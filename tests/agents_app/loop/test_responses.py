"""Pictures, errors, summaries and memory in the Responses protocol."""

import json

import pytest

from sessions_app.context.checkpoints import request_summary
from sessions_app.llm.client import request_body
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from sessions_app.log.payloads.conversation import Image
from sessions_app.messages import Call, Message, ModelProfile, Picture, Request
from tests.support import logs
from tests.support.agents import (
    OPERATOR,
    events,
    is_summary_request,
    make_agent,
    run,
    work,
)
from tests.support.memories import eager_agent, every_request_rebuilds, stored, tell
from tests.support.model_server import (
    call,
    calls,
    responses_violations,
    say,
    stream,
)
from tests.support.streams import events_of
from tests.support.transfers import PNG

pytestmark = pytest.mark.usefixtures("db")


def test_responses_is_sent_a_users_picture(model):
    agent = make_agent(model, protocol="responses")
    image = Image(media_type="image/png", data=PNG)
    append(agent.main_session, UserMsg(text="Look.", images=(image,)))

    run(agent)

    [parts] = [i["content"] for i in model.requests[0]["input"] if isinstance(i["content"], list)]
    assert [part.get("text") or part["image_url"] for part in parts] == [
        *("Look.", f"data:image/png;base64,{PNG}")
    ]
    assert every_request_rebuilds(agent.main_session)


def test_a_tools_picture_stays_in_its_result_in_responses():
    asked = Message("assistant", calls=(Call("c", "look", {}),))
    result = Message("tool", "Here.", (Picture("image/png", PNG),), call_id="c")
    profile = ModelProfile(name="m", protocol="responses", model="m")

    body = request_body(Request(profile, "", (Message("user", "Look."), asked, result)))

    assert [part["type"] for part in body["input"][-1]["output"]] == ["input_text", "input_image"]
    assert responses_violations(body) == []


FAULT = {"code": "server_error", "message": "It broke."}


@pytest.mark.parametrize(
    "failure",
    [
        {"type": "response.failed", "response": {"status": "failed", "error": FAULT}},
        {"type": "error", **FAULT},
    ],
)
def test_an_error_in_mid_stream_runs_nothing_and_is_retried(model, tools, monkeypatch, failure):
    monkeypatch.setattr("sessions_app.llm.client.FIRST_BACKOFF_SECONDS", 0)
    *start, _ = events_of("responses", calls(("stop_instance", {"id": "i-1"}, "x")))
    model.script(stream(*start, failure), call("stop_instance", id="i-2"))

    assert run(make_agent(model, tools.fleet, protocol="responses")).status == "done"

    assert [request.target for request in tools.received] == ["/stop/i-2"]


def test_a_response_that_fails_for_its_prompt_is_not_retried(model):
    error = {"code": "invalid_prompt", "message": "The prompt was flagged."}
    model.script(stream({"type": "response.failed", "response": {"error": error}}))

    assert "The prompt was flagged." in run(make_agent(model, protocol="responses")).error
    assert len(model.requests) == 1


@pytest.mark.parametrize(("finish", "ran"), [("length", ["/stop/a"]), ("refusal", [])])
def test_an_incomplete_response_runs_only_what_is_safe(model, tools, finish, ran):
    both = [call("stop_instance", id=name) for name in "ab"]
    model.script(calls(*both, reasoning="Both.", finish=finish))

    run(make_agent(model, tools.fleet, protocol="responses"))

    assert [request.target for request in tools.received] == ran


def test_a_summary_is_written_through_responses(model):
    bullets = "\n".join(f"- The fleet held steady on day {day}." for day in range(5))
    model.respond = lambda body: say(
        bullets if is_summary_request(body) else "Ok.", reasoning="Hm."
    )
    agent = make_agent(model, "[agents.fleet.context]\nmax_tokens = 6000", protocol="responses")
    run(agent)
    for seed in range(20):
        append(agent.main_session, UserMsg(text=logs.prose(600, seed)), AssistantMsg(text="I see."))

    request_summary(agent.main_session, actor=OPERATOR)
    work()
    run(agent)

    summary = events(agent.main_session, "SUMMARY")[-1].body
    assert (summary.method, summary.text) == ("model", bullets)
    assert "steady on day 4" in str(model.requests[-1]["input"])
    assert every_request_rebuilds(agent.main_session)


def test_a_memory_is_extracted_through_responses(model):
    agent = eager_agent(model, protocol="responses")
    session, fact = agent.main_session, "The fleet runs in Oslo."

    def extract(body):
        source = events(session, "FEEDBACK")[0].seq
        return say(json.dumps({"memories": [{"text": fact, "sources": [source]}]}), reasoning="Hm.")

    model.script(extract)
    tell(session, fact)

    assert [text for text, *_ in stored()] == [fact]
    assert fact in str(model.requests[0]["input"])
    assert every_request_rebuilds(session)
