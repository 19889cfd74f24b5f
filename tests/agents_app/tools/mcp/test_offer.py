import json
import re
import threading

import pytest

from agents_app.oversight.approvals import pending
from agents_app.oversight.inbox import request_of
from agents_app.tools.mcp.pool import close_connections
from tests.agents_app.tools.runs import answer, offered, result_of, results, warnings
from tests.support.agents import events, make_agent, run, said, types
from tests.support.model_server import call, say

OBJECT = {"type": "object"}


def rule(tool, then="deny", more=""):
    return f'\n[[agents.fleet.rules]]\ntool = "{tool}"\nthen = "{then}"\n{more}\n'


def listing(*names):
    return [{"name": name, "inputSchema": OBJECT} for name in names]


def test_a_real_server_keeps_its_state_and_is_held_to_rules_and_approvals(model, notes):
    effects = 'effects = { add = "write", status = "read", "notes.find" = "read" }'
    full = rule("notes__add", more='when = "observation.notes >= 2"\nreason = "It is full."')
    agent = make_agent(model, 'observe = "notes__status"' + notes + effects + full)

    assert result_of(agent, model, "notes__add", text="fan a7").text == "Kept note 1."
    assert result_of(agent, model, "notes__add", text="fan b2").text == "Kept note 2."
    assert "It is full." in result_of(agent, model, "notes__add", text="third").text
    assert "'text' is a required property" in result_of(agent, model, "notes__add").text
    found = result_of(agent, model, "notes__notes__find", word="fan")
    assert json.loads(found.text) == {"result": ["fan a7", "fan b2"]}
    assert said(model.requests[-1], "tool")[-1] == "fan a7\nfan b2"
    assert offered(model)["notes__add"]["description"] == "Keep a note."

    # The server calls this tool read-only, which counts for nothing.
    for choice, outcome in (("deny", "refused"), ("approve", None)):
        model.script(call("notes__wipe"), say("Done."))
        assert run(agent).status == "waiting"
        assert "effect is not set" in request_of(pending().get()).reasons[0]
        answer(choice)
        assert results(agent)[-1].outcome == outcome
    run(agent)

    seen = [json.loads(e.payload["text"]) for e in events(agent.main_session, "OBSERVATION")]
    assert [each["notes"] for each in seen] == [0, 1, 2, 2, 2, 2, 2, 0]
    assert len({each["pid"] for each in seen}) == 1
    assert types(agent.main_session).count("INSTRUCTIONS") == 2
    assert warnings(agent) == ""


def test_two_servers_that_offer_the_same_tools_get_distinct_legal_names(model, process):
    own_names = ["notes.find", "notes_find", "notes__find", "x" * 90, "x" * 91, "größe", "a b", ""]
    process.set(tools=listing(*own_names))
    agent = make_agent(model, process.agent(own="builtin_tools = []") + process.table(name="other"))
    run(agent)
    names = list(offered(model))

    assert len(names) == 16
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert {"faulty__notes__find", "faulty__notes_find", "other__notes__find"} < set(names)
    reached = [result_of(agent, model, name).text for name in names if name.startswith("other")]
    assert sorted(reached) == sorted(
        name or "The tool answered with no content." for name in own_names
    )

    process.set(tools=listing(*reversed(own_names)))
    first = f'folders = ["{process.folder}"]\nbuiltin_tools = []' + process.table(
        "timeout = 9", "other"
    )
    run(make_agent(model, first + process.table("timeout = 9")))
    assert list(offered(model)) == names


def test_one_invalid_schema_costs_only_its_own_tool(model, process):
    pair = {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}
    schemas = {
        "typo": {"type": "object", "properties": {"a": {"type": "strng"}}},
        "scalar": {"type": "string"},
        "text": "object",
        "bare": None,
        "draft7": {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": pair}},
        "unicode": {"properties": {"a": {"type": "string", "pattern": "^\\p{L}+$"}}},
        "circular": {"$ref": "#"},
        "dangling": {"$ref": "#/$defs/gone"},
    }
    process.set(tools=[7, {}, *({"name": n, "inputSchema": s} for n, s in schemas.items())])
    agent = make_agent(model, process.agent(own="builtin_tools = []"))

    assert result_of(agent, model, "faulty__bare").text == "bare"
    assert result_of(agent, model, "faulty__unicode", a="é").text == "unicode"
    assert result_of(agent, model, "faulty__draft7", a=["x", 1]).text == "draft7"
    assert "arguments.a[1]" in result_of(agent, model, "faulty__draft7", a=["x", "y"]).text
    for name in ("circular", "dangling"):
        assert "schema cannot be read" in result_of(agent, model, f"faulty__{name}").text
    for name in ("faulty__typo", "faulty__scalar", "faulty__text"):
        assert name not in offered(model)
        assert warnings(agent).count(name) == 1


def test_tools_past_what_providers_take_are_left_out_with_a_warning(model, process):
    process.set(tools=listing(*(f"t{number:03}" for number in range(200))))
    agent = make_agent(model, process.agent('effect = "read"', own='observe = "faulty__t199"'))

    assert run(agent).status == "done"
    assert len(offered(model)) == 128
    assert "faulty__t199" in offered(model)
    assert "MCP tools are left out" in warnings(agent)


def test_a_huge_schema_cannot_crowd_out_the_conversation(model, process):
    huge = {"name": "huge", "inputSchema": OBJECT | {"description": "word " * 40_000}}
    process.set(tools=[huge, *listing("small")])
    agent = make_agent(model, process.agent())

    assert result_of(agent, model, "faulty__small").text == "small"
    assert "starting with faulty__huge" in warnings(agent)


def test_a_list_that_never_ends_is_given_up(model, process):
    process.set(endless_pages=True)
    agent = make_agent(model, process.agent())

    assert run(agent).status == "done"
    assert "200 pages" in warnings(agent)


def test_checking_a_list_stops_when_its_time_is_up(model, process, monkeypatch):
    checked, time_is_up = [], threading.Event()

    def slow_check(function, text):
        checked.append(text)
        time_is_up.wait(60)

    monkeypatch.setattr("agents_app.tools.mcp.listing.limited", slow_check)
    process.set(tools=[{"name": n, "inputSchema": OBJECT | {"title": f"slow {n}"}} for n in "abcd"])
    agent = make_agent(model, process.agent('effect = "read"\nstart_timeout = 2'))

    assert run(agent).status == "done"
    time_is_up.set()
    for connection in close_connections("fleet"):
        connection.wait_until_closed()

    assert "no answer within 2s" in warnings(agent)
    assert len(checked) <= 1


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        (listing("a", "b", "c"), "It lists more than"),
        ([{"name": "a", "description": "word " * 300_000}], "more than the limit of 100 bytes"),
    ],
    ids=["many", "large"],
)
def test_a_list_past_its_limits_is_given_up(model, process, monkeypatch, tools, cause):
    monkeypatch.setattr("agents_app.tools.mcp.listing.MAX_LISTED", 2)
    process.set(tools=tools)
    agent = make_agent(model, process.agent('effect = "read"\nmax_bytes = 100'))

    assert run(agent).status == "done"
    assert cause in warnings(agent)


def test_tools_narrows_what_is_offered_and_what_can_be_called(model, process):
    keys = 'effect = "write"\ntools = ["echo", "ecko"]'
    agent = make_agent(model, process.agent(keys, own="builtin_tools = []"))

    assert result_of(agent, model, "faulty__die").outcome == "refused"
    assert list(offered(model)) == ["faulty__echo"]
    assert "tools: There is no tool faulty__ecko. Did you mean faulty__echo?" in warnings(agent)


@pytest.mark.parametrize("guard", [rule("faulty__ecko"), 'effects = { ecko = "destructive" }'])
def test_a_misspelt_guard_warns_and_makes_the_tools_ask(model, process, guard):
    agent = make_agent(model, process.agent() + guard)
    model.script(call("faulty__echo"))

    assert run(agent).status == "waiting"
    assert "Did you mean faulty__echo?" in request_of(pending().get()).reasons[0]
    assert "There is no tool faulty__ecko" in warnings(agent)


def test_a_rule_can_allow_a_tool_whose_effect_is_not_set(model, process):
    agent = make_agent(model, process.agent("") + rule("faulty__ec*", "allow"))
    assert result_of(agent, model, "faulty__echo").text == "echo"


def test_keep_keys_holds_through_an_approval_and_only_for_its_server(model, process):
    tables = process.agent('keep_keys = ["password"]') + process.table(name="other")
    agent = make_agent(model, tables)
    model.script(call("faulty__echo", password="hunter2-" * 3), say("Done."))
    run(agent)
    answer("approve")

    assert results(agent)[-1].text == "echo"
    result_of(agent, model, "other__echo", password="hunter2-" * 3)
    logged = [call.payload["arguments"] for call in events(agent.main_session, "TOOL_CALL")]
    assert ["hunter2" in arguments["password"] for arguments in logged] == [True, False]


def test_a_server_that_is_down_keeps_its_tools_and_fails_their_calls(model, notes_over_http):
    table = f'[[agents.fleet.mcp]]\nname = "notes"\n{notes_over_http.reach}\n'
    agent = make_agent(model, table)
    model.script(call("notes__add", text="one"), say("Done."))
    waiting = run(agent)
    before = offered(model)
    notes_over_http.stop()
    make_agent(model, "max_steps = 9\n" + table)

    answer("approve")

    waiting.refresh_from_db()
    [result] = results(agent)
    assert (waiting.status, result.is_error, result.outcome) == ("done", True, None)
    assert "did not get the call. Could not connect" in result.text
    assert "The MCP server notes is down" in warnings(agent)
    assert offered(model) == before


def test_an_observation_from_a_server_that_never_started_is_an_error(model, process):
    process.set(crash=True)
    agent = make_agent(model, process.agent('effect = "read"', own='observe = "faulty__echo"'))

    assert run(agent).status == "done"
    [observation] = events(agent.main_session, "OBSERVATION")
    assert observation.payload["is_error"]
    assert "exited with status 3" in observation.payload["text"]
