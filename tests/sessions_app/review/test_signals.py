import pytest
from django.core.management import call_command

from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult, UserMsg
from tests.support.agents import events, make_agent, run, work
from tests.support.api import Api
from tests.support.model_server import call, say
from tests.support.transfers import assistant, imported, result, troubled, user


def signals(api, *messages):
    session = imported(api, {"messages": list(messages)})
    work()
    return api.get(f"/sessions/{session.name}")["signals"]


@pytest.mark.parametrize(
    "answer",
    [
        "Error: no such order",
        "Error invoking tool 'find_order' with kwargs {}",
        "KeyError: 'id'",
        "Traceback (most recent call last):\n  File",
        "An error occurred while running the tool. Please try again.",
        "<tool_use_error>File not found</tool_use_error>",
        "Exit code 2\nls: no such file",
        "Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:",
        "The id is wrong.\n\nFix the errors and try again.",
        '{"error": {"code": 404}}',
        '{"success": false}',
        '{"output": "", "metadata": {"exit_code": 127}}',
    ],
)
def test_a_failure_with_no_flag_is_known_by_its_words(api, answer):
    assert signals(api, *troubled(answer=answer)) == {"tool_errors": 1}


@pytest.mark.parametrize(
    "answer",
    [
        "No errors were found.",
        "Exit code 0",
        '{"error": null}',
        '{"errors": 3}',
        "Errors: 0",
        "{",
        "",
    ],
)
def test_a_result_that_only_mentions_errors_is_no_failure(api, answer):
    assert signals(api, *troubled(answer=answer)) == {}


def test_the_consoles_own_tools_are_judged_by_their_flag_alone(api, model, tools):
    tools.answers |= {"/status": "Error: is what the log says", "/stop/i-1": (500, "Down")}
    model.script(call("get_status"), call("stop_instance", id="i-1"), say("Done."))
    run(make_agent(model, tools.fleet))

    served = api.get("/sessions/fleet")

    assert served["signals"] == {"tool_errors": 1}
    assert (served["reason"], served["turns"]) == ("A tool failed", 1)


def test_a_repeat_is_the_same_call_with_the_same_result(api):
    def polls(*answers):
        for number, answer in enumerate(answers):
            yield from (assistant(None, (f"c{number}", "poll", "{}")), result(f"c{number}", answer))

    assert signals(api, user("Go"), *polls("1", "2", "3")) == {}
    assert signals(api, user("Go on"), *polls("1", "1", "1")) == {"repeats": 2}


def test_pushback_a_hand_off_and_an_unanswered_call(api):
    hand_off = assistant(None, ("c1", "transfer_to_human_agents", "{}"))

    found = signals(api, user("Hi"), assistant("42"), user("That's not what I asked."), hand_off)

    assert found == {"pushback": 1, "hand_offs": 1, "unanswered_calls": 1}


def test_an_opening_complaint_is_not_pushback(api):
    assert signals(api, user("My login is still broken."), assistant("Let me see.")) == {}


def test_a_denial_counts_once_and_is_no_tool_error(api, model, tools):
    rule = '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "deny"'
    model.script(call("stop_instance", id="i-1"), say("I may not."))
    run(make_agent(model, tools.fleet + rule))

    assert api.get("/sessions/fleet")["signals"] == {"denials": 1}


def test_a_conversation_far_longer_than_the_others_stands_out(api):
    for number in range(11):
        imported(api, {"messages": [user(f"Hi {number}"), assistant("Hello")]})
    work()

    assert signals(api, *[user("And?"), assistant("More.")] * 4) == {"long": 1}


def test_counting_piece_by_piece_gives_what_counting_afresh_does(api, session):
    for number in range(3):
        for body in (
            UserMsg(text="That is wrong."),
            ToolCall(call_id=f"c{number}", name="refund", arguments={}),
            ToolResult(call_id=f"c{number}", text="Error: declined"),
            AssistantMsg(text="Sorry."),
        ):
            append(session, body, actor="token:shop")
            work()
    [before] = api.get("/sessions", sort="attention")["sessions"]

    call_command("reindex", verbosity=0)

    assert before["signals"] == {"tool_errors": 3, "pushback": 2, "repeats": 2}
    assert api.get("/sessions", sort="attention")["sessions"] == [before]


def test_analytics_counts_the_same_signals_also_after_a_rebuild(api):
    signals(api, *troubled())

    assert api.get("/analytics", period="today")["totals"]["signals"] == {"tool_errors": 1}
    call_command("reindex", verbosity=0)
    work()
    assert api.get("/analytics", period="today")["totals"]["signals"] == {"tool_errors": 1}


def test_a_fork_does_not_take_over_the_signals_of_its_source(api):
    source = imported(api, {"messages": troubled()})
    fork = api.post(f"/sessions/{source.name}/forks", {"at": events(source)[-1].seq})
    work()

    assert api.get(f"/sessions/{fork['name']}")["signals"] == {}


def test_an_agents_token_is_told_of_no_signal(api, model, tools):
    tools.answers["/status"] = (500, "Down")
    model.script(call("get_status"), say("Fine."))
    run(make_agent(model, tools.fleet))
    own = Api.with_role("agent", "fleet")

    served = own.get("/sessions/fleet")

    assert (served["signals"], served["attention"], served["reason"]) == ({}, None, "")
    own.get("/sessions", expect=403, signal="tool_errors")
    own.get("/sessions", expect=403, sort="attention")
