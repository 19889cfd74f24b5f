"""Clients' own sessions, and the sub-agents, branches and side calls within them."""

import asyncio
import json
import threading

import pytest

from agents_app.oversight.approvals import decide_all, pending
from sessions_app.actions.feedback import give_feedback
from sessions_app.log.read import find_session
from tests.agents_app.gateway.conftest import PATH
from tests.agents_app.gateway.sdks import ASK, COUNT, DROP, Messages, doing, until
from tests.support.agents import OPERATOR, events, types
from tests.support.model_dialects import DIALECTS
from tests.support.model_server import fail, say

OWN = {"x-claude-code-session-id": "0a-1b"}
NAME = "support-0a-1b"


@pytest.fixture
def coder(gateway):
    """Makes clients that share the session id of one coding agent."""
    gateway.define(ASK, 'protocol = "anthropic"')
    return lambda **headers: Messages(gateway, name="", headers=OWN | headers)


def sub_agent(coder, name):
    return coder(**{"x-claude-code-agent-id": name})


def ask_for_a_title(gateway, text):
    device = {"user_id": json.dumps({"device_id": "d", "session_id": "0a-1b"})}
    body = {"system": "Write a title.", "max_tokens": 9, "metadata": device}
    body["messages"] = [{"role": "user", "content": text}]
    assert gateway.post("anthropic", body, session=None, headers=OWN).is_success


def asides(name=NAME):
    return [event.body.aside for event in events(find_session(name), "GATEWAY_REQUEST")]


def have_read(model, words):
    return [words in json.dumps(request) for request in model.requests]


def test_feedback_waits_for_the_main_line_and_orders_reach_sub_agents_too(gateway, model, coder):
    main, helper = coder(), sub_agent(coder, "a1")
    ask_for_a_title(gateway, "Name this.")
    main.say("<system-reminder>Be good.</system-reminder>\nCount the rows.", COUNT)
    session = find_session(NAME)
    give_feedback(session, "Use words.", actor=OPERATOR)
    give_feedback(session, "Be brief.", actor=OPERATOR, standing=True)
    helper.say("Look around.", COUNT)
    ask_for_a_title(gateway, "Name that.")
    helper.give_results(say("Seen."))
    main.give_results(say("Nine."))

    assert (session.title, session.user) == ("Count the rows.", "")
    assert asides() == ["side call", None, "sub-agent", "side call", "sub-agent", None]
    assert have_read(model, "Use words.") == [False] * 5 + [True]
    assert have_read(model, "Be brief.") == [False, False, True, False, True, True]
    assert types(session).count("TOOL_CALL") == 2 and "SYSTEM_ACTION" not in types(session)


def test_a_side_call_about_the_conversation_lacks_the_feedback_for_its_next_step(
    gateway, model, coder
):
    main = coder()
    main.say("Hello.", say("Hi."))
    give_feedback(find_session(NAME), "Use words.", actor=OPERATOR)
    main.say("Count.", COUNT)

    messages = [*main.history[:2], {"role": "user", "content": "Sum that up."}]
    gateway.post("anthropic", {"messages": messages, "max_tokens": 9}, session=None, headers=OWN)

    assert asides() == [None, None, "side call"]
    assert have_read(model, "Use words.") == [False, True, False]


def test_sub_agents_with_the_same_task_have_a_hold_each(gateway, model, coder):
    twins = [sub_agent(coder, name) for name in ("a1", "a2")]
    model.script(DROP, DROP)

    async def both():
        for twin in twins:
            twin.history.append({"role": "user", "content": "Tidy up."})
        asking = asyncio.gather(*(twin.ask() for twin in twins))
        await doing(
            lambda cards: decide_all(cards, "approve", actor=OPERATOR),
            lambda: list(pending()) if pending().count() == 2 else None,
        )(asking)
        await asking

    gateway.runner.run(asyncio.wait_for(both(), 60))

    assert len({twin.calls[0][0] for twin in twins}) == 2


@pytest.fixture
def branches(gateway, model):
    """Two branches, of which the second began while the first was asking. Each has made a call."""
    left, right, answered = Messages(gateway), Messages(gateway), threading.Event()
    gateway.define(model_extra='protocol = "anthropic"')
    left.say("Plan.", say("Two parts."))
    right.history = [*left.history, {"role": "user", "content": "Do the right."}]

    async def ask_meanwhile(asking):
        await until(lambda: len(model.requests) == 2)
        await right.ask()
        answered.set()

    left.say(
        "Do the left.", lambda _: answered.wait(30) and COUNT, COUNT, meanwhile=[ask_meanwhile]
    )
    give_feedback(left.session, "Use words.", actor=OPERATOR)
    return left, right


def test_branches_that_run_at_once_are_two_lines_and_no_cut(model, branches):
    left, right = branches
    right.give_results(say("Right."))
    left.give_results(say("Left."))

    assert asides("s") == [None, None, "branch", "branch", None]
    assert have_read(model, "Use words.") == [False] * 4 + [True]
    assert types(left.session).count("USER_MSG") == 3 and "SYSTEM_ACTION" not in types(left.session)


def test_a_branch_that_outlives_the_main_line_gets_the_feedback_that_no_model_read(model, branches):
    left, right = branches
    with pytest.raises(Exception, match="Overloaded"):
        left.give_results(fail(529, "Overloaded."))
    right.give_results(say("Right."))

    assert asides("s") == [None, None, "branch", None, None]
    assert have_read(model, "Use words.") == [False] * 3 + [True] * 2


@pytest.mark.parametrize(
    "headers, aside",
    [({"thread-id": "ab"}, None), ({"thread-id": "cd"}, "sub-agent")],
)
def test_codexs_threads_are_lines_of_its_session(gateway, headers, aside):
    body = {"input": "Hello.", "tools": [{"type": "web_search"}]}

    gateway.post("responses", body, session=None, headers={"session-id": "ab"} | headers)

    assert asides("support-ab") == [aside]


def test_the_task_of_a_codex_sub_agent_is_a_message_and_no_call(gateway, model, monkeypatch):
    monkeypatch.setattr(DIALECTS["/v1/responses"], "violations", lambda body: [])
    content = [{"type": "input_text", "text": "Clean up."}]
    task = {"type": "agent_message", "author": "/root", "content": content}

    gateway.send(path=f"{PATH}/responses", json={"input": [task]}, headers={"session-id": "a1"})

    assert model.requests[0]["input"] == [task]
    assert [e.body.text for e in events(find_session("support-a1"), "USER_MSG")] == ["Clean up."]


def test_codexs_requests_for_titles_share_one_session(gateway):
    for own in ("a1", "a2"):
        headers = {"session-id": own, "x-codex-turn-metadata": '{"thread_source":"thread_title"}'}
        gateway.send(path=f"{PATH}/responses", json={"input": f"Name {own}."}, headers=headers)

    assert len(events(find_session("support-titles"), "MODEL_CALL")) == 2
