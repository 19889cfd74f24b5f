"""What is logged of a client's history, and what is forwarded."""

import asyncio
import json
import random
from base64 import b64encode

import pytest
from django.core.management import call_command

from agents_app.models import Waypoint
from sessions_app.actions.feedback import give_feedback
from sessions_app.context.derive import derive_messages
from sessions_app.context.rebuild import rebuild
from sessions_app.log.read import find_session
from sessions_app.masking.mask import mask_value
from tests.support.agents import OPERATOR, events, said, types
from tests.support.model_server import call, calls, fail, openai_violations, say
from tests.support.transfers import records

TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
SECRET = "sk-" + "a1" * 20


def user(text):
    return {"role": "user", "content": text}


def texts(session, event_type):
    return [event.payload["text"] for event in events(session, event_type)]


def rebuilt_requests(session):
    rebuilt = [rebuild(session, event.body) for event in events(session, "MODEL_CALL")]
    assert {each.verdict for each in rebuilt} == {"matches"}
    return [each.body for each in rebuilt]


def test_each_message_is_logged_once_and_a_turn_is_one_run(gateway):
    ann = gateway.customer(tools=TOOLS)
    ann.say("Where is my order?", call("find", id=7))
    ann.give_results(say("On its way."))
    ann.say("Thanks.", say("You are welcome."))

    spoken = [kind for kind in types(ann.session) if kind not in ("GATEWAY_REQUEST", "MODEL_CALL")]
    assert spoken == [
        *("INSTRUCTIONS", "USER_MSG", "TOOL_CALL", "TOOL_RESULT", "ASSISTANT_MSG"),
        *("USER_MSG", "ASSISTANT_MSG"),
    ]
    steps = events(ann.session, "MODEL_CALL")
    assert [event.body.step for event in steps] == [1, 2, 1]
    assert steps[0].run_id == steps[1].run_id != steps[2].run_id
    assert ann.session.title == "Where is my order?"
    assert openai_violations({"model": "m", "messages": derive_messages(ann.session)}) == []


def test_the_request_is_forwarded_unmasked_and_uncapped_but_logged_masked(gateway, model):
    gateway.define(model_extra="extra_body = { top_k = 20, temperature = 1, max_tokens = 9 }")
    messages = [user(f"My key is {SECRET}. " + "Long words. " * 20_000)]
    given = {"temperature": 0, "max_completion_tokens": 5, "novel": {"key": SECRET}}

    gateway.ask(messages, session="s", **given)

    assert model.requests == [{"model": "scripted", "messages": messages, "top_k": 20} | given]
    session = find_session("s")
    assert all(SECRET not in event.stored for event in events(session))
    assert rebuilt_requests(session) == [mask_value(model.requests[0])]


def test_a_reply_that_comes_back_reformatted_is_recognised(gateway, model):
    ann = gateway.customer(tools=TOOLS)
    ann.say("Find it.", calls(("find", '{"a": 1, "b": 2}'), text="Looking.\n", reasoning="Hm."))
    first = ann.session
    echo = ann.history[-1]
    del echo["reasoning_content"]
    echo |= {"content": [{"type": "text", "text": "Looking."}], "refusal": None, "name": "bot"}
    echo["tool_calls"][0]["function"]["arguments"] = '{"b":2,"a":1}'
    ann.give_results(say("Done."))

    assert ann.session == first
    assert types(first).count("TOOL_CALL") == 1
    assert "SYSTEM_ACTION" not in types(first)
    assert rebuilt_requests(first) == model.requests


def test_unusual_messages_pass_untouched_and_are_logged(gateway, model, lenient):
    picture = "data:image/png;base64," + b64encode(b"\x89PNG" + bytes(3000)).decode()
    reused = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{"}}
    exchange = [
        {"role": "assistant", "content": None, "tool_calls": [reused]},
        {"role": "tool", "tool_call_id": "c", "content": "nothing \0 \ud83d"},
    ]
    messages = [
        {"role": "developer", "content": "One."},
        {"role": "system", "content": [{"type": "text", "text": "Two."}]},
        user(
            [{"type": "text", "text": "See."}, {"type": "image_url", "image_url": {"url": picture}}]
        ),
        *exchange * 2,
        {"role": "system", "content": "Hurry."},
    ]
    content = json.dumps({"messages": messages})

    assert gateway.send(content=content, headers={"x-harness-session": "s"}).is_success

    session = find_session("s")
    assert gateway.forwarded == messages
    assert texts(session, "INSTRUCTIONS") == ["One.\n\nTwo."]
    assert len(events(session, "USER_MSG")[0].body.images) == 1
    assert texts(session, "OBSERVATION") == ["Hurry."]
    [shown] = rebuilt_requests(session)
    assert shown["messages"][:2] == messages[:2]
    assert "characters of inline data" in shown["messages"][2]["content"][1]["image_url"]["url"]


def test_a_retry_logs_no_message_twice(gateway, model):
    ann = gateway.customer(session="s")
    assert ann.say("Hello.", fail(500)).status_code == 500
    ann.send(say("Hi."))
    ann.history.pop()
    ann.send(say("Hi."))

    assert len(model.requests) == 3
    assert types(ann.session) == [
        *("INSTRUCTIONS", "USER_MSG", "GATEWAY_REQUEST"),
        *("MODEL_CALL", "MODEL_CALL", "ASSISTANT_MSG", "MODEL_CALL"),
    ]


def test_a_reply_that_the_client_had_generated_again_is_not_exported_for_training(gateway, api):
    ann = gateway.customer(session="s")
    ann.say("Hello.", say("Go away."))
    ann.history.pop()
    ann.send(say("Hi."))
    ann.say("Bye.", say("Bye!"))

    [line] = records(api, "s", format="openai")

    assert said(line) == ["Be kind.", "Hello.", "Hi.", "Bye.", "Bye!"]


def test_a_trim_and_a_rewrite_are_recorded_but_new_instructions_are_neither(gateway, model):
    ann = gateway.customer(session="s")
    for number in range(3):
        ann.history[0] = {"role": "system", "content": f"It is {number} o'clock."}
        ann.say(f"Question {number}", say(f"Answer {number}"))
    del ann.history[1:3]
    ann.say("Question 3", say("Answer 3"))
    ann.history[1:5] = [user("Summary")]
    ann.say("Question 4", say("Answer 4"))

    assert [event.payload for event in events(ann.session, "SYSTEM_ACTION")] == [
        {"action": "The client cut its history", "details": {"removed": 2, "added": 0}},
        {"action": "The client rewrote its history", "details": {"removed": 4, "added": 1}},
    ]
    questions = [f"Question {number}" for number in range(5)]
    assert texts(ann.session, "USER_MSG") == [*questions[:4], "Summary", questions[4]]
    assert rebuilt_requests(ann.session) == model.requests


def test_a_side_call_in_the_same_session_does_not_log_the_conversation_again(gateway):
    ann = gateway.customer(session="s")
    for number in range(3):
        ann.say(f"Question {number}", say(f"Answer {number}"))
        gateway.ask([user(f"Write title {number}")], session="s")

    assert len(texts(ann.session, "USER_MSG")) == 6


def test_a_named_session_needs_no_index(gateway):
    ann = gateway.customer(session="s")
    ann.say("One.")
    give_feedback(ann.session, "Be brief.", actor=OPERATOR)
    Waypoint.objects.all().delete()
    ann.say("Two.")

    assert texts(ann.session, "USER_MSG") == ["One.", "Two."]
    assert "Be brief." in gateway.forwarded[-2]["content"]


def test_another_choice_is_logged_when_the_client_goes_on_with_it(gateway, model):
    choices = [
        {"index": n, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        for n, text in enumerate(["Red.", "Blue."])
    ]
    ann = gateway.customer(n=2)
    response = ann.say("A colour?", fail(200, body={"choices": choices}))
    first = ann.session
    ann.history[-1] = choices[1]["message"]
    ann.say("Why?", say("The sky."))

    assert response.json() == {"choices": choices}
    assert ann.session == first
    assert texts(first, "ASSISTANT_MSG") == ["Red.", "Blue.", "The sky."]


@pytest.mark.parametrize("window", [None, 6])
def test_the_log_grows_in_proportion_to_the_conversation(gateway, model, monkeypatch, window):
    monkeypatch.setattr("agents_app.gateway.request_log.MIN_CHAIN", 5)
    ann = gateway.customer(session="s", tools=TOOLS)
    for number in range(10, 40):
        if window:
            del ann.history[1:-window]
        ann.say(f"Question {number}, with retrieved notes", say(f"Answer {number}"))
        ann.history[-2] = user(f"Question {number}")

    sizes = [len(event.stored) for event in events(ann.session, "GATEWAY_REQUEST")]
    assert sum(sizes[20:]) < sum(sizes[10:20]) * 1.5
    assert rebuilt_requests(ann.session) == model.requests


def test_requests_at_the_same_time_leave_one_legal_log(gateway, model):
    ann = gateway.customer(session="s", tools=TOOLS)
    ann.say("Hello.")
    give_feedback(ann.session, "Be brief.", actor=OPERATOR)
    model.respond = lambda body: say(f"About {said(body)[-1]}")

    async def burst():
        bodies = ({"messages": [*ann.history, user(f"topic {n}")]} for n in range(8))
        named = {"x-harness-session": "s"}
        return await asyncio.gather(*(gateway.request(json=b, headers=named) for b in bodies))

    assert all(response.is_success for response in gateway.runner.run(burst()))
    assert len(texts(ann.session, "USER_MSG")) == len(texts(ann.session, "ASSISTANT_MSG")) == 9
    assert all("Be brief." in said(request)[-2] for request in model.requests[1:])
    call_command("verify")


@pytest.mark.parametrize("seed", range(2))
def test_whatever_a_client_does_requests_stay_legal_and_can_be_rebuilt(gateway, model, seed):
    chance, notes = random.Random(seed), []
    ann = gateway.customer(session="s", tools=TOOLS)
    for number in range(30):
        answer = chance.choice([say("Yes."), say(f"{number}"), calls(call("find"), call("find"))])
        if ann.history[-1].get("tool_calls"):
            ann.give_results(answer)
        else:
            ann.say(chance.choice(["Go on.", f"Ask {number}"]), answer)
        assert all(str(gateway.forwarded).count(note) == 1 for note in notes)

        turns = [place for place, message in enumerate(ann.history) if message["role"] == "user"]
        match chance.randrange(6):
            case 0:
                del ann.history[1 : chance.choice(turns)]
            case 1:
                ann.history[chance.choice(turns)] = user(f"Edited {number}")
            case 2:
                del ann.history[chance.choice(turns) :]
            case 3 | 4:
                notes.append(f"Note {number}.")
                give_feedback(ann.session, notes[-1], actor=OPERATOR)

    assert rebuilt_requests(ann.session) == model.requests
