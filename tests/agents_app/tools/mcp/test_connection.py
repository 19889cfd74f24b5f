import pytest

from agents_app.oversight.approvals import pending
from agents_app.tools.mcp import wire
from tests.agents_app.tools.runs import result_of, results, warnings
from tests.support.agents import events, make_agent, run
from tests.support.model_server import call, say


def over_http(reach, keys=""):
    return f'[[agents.fleet.mcp]]\nname = "notes"\neffect = "write"\n{reach}\n{keys}'


@pytest.mark.parametrize(
    ("tool", "timeout", "cause"),
    [
        ("hang", 1, "no answer within 1s"),
        ("die", 30, "failed."),
        ("endless_line", 30, "more than the limit of 5,000 bytes"),
        ("endless_notes", 30, "more than 200 messages"),
        ("endless_pings", 30, "more than 200 messages"),
        ("garble", 30, "does not follow the protocol"),
    ],
)
def test_a_write_that_gets_no_answer_is_unknown_and_the_next_call_works(
    model, faulty, monkeypatch, tool, timeout, cause
):
    monkeypatch.setattr(wire, "MAX_MESSAGES", 200)
    agent = make_agent(
        model, faulty.agent(f'effect = "write"\nmax_bytes = 5000\ntimeout = {timeout}')
    )
    model.script(call(f"faulty__{tool}"), call("faulty__echo"), say("Done."))

    assert run(agent).status == "done"

    lost, following = results(agent)
    assert (lost.outcome, pending().get().kind) == ("unknown", "outcome")
    assert cause in lost.text
    assert following.text == "echo"


def test_a_read_that_gets_no_answer_is_only_an_error(model, process):
    agent = make_agent(model, process.agent('effect = "read"'))

    result = result_of(agent, model, "faulty__die")

    assert (result.is_error, result.outcome, pending().count()) == (True, None, 0)
    assert "exited with status 1. Its standard error ends:\nOut of cheese." in result.text


def test_a_refusal_or_a_long_answer_is_an_error_with_a_known_outcome(model, faulty):
    agent = make_agent(model, faulty.agent('effect = "write"\nmax_bytes = 400'))

    assert result_of(agent, model, "faulty__refuse").text == "MCP error -32602: Not today."
    assert result_of(agent, model, "faulty__echo", times=100).text == "echo" * 100
    assert "over the limit of 400" in result_of(agent, model, "faulty__echo", times=101).text
    assert not pending()


def test_an_answer_of_megabytes_is_logged_whole(model, faulty):
    agent = make_agent(model, faulty.agent())
    assert len(result_of(agent, model, "faulty__echo", times=750_000).text) == 3_000_000


@pytest.mark.parametrize(("tool", "starts"), [("hang", 1), ("wedge", 2)])
def test_a_time_out_restarts_only_a_server_that_has_stopped_answering(model, process, tool, starts):
    agent = make_agent(model, process.agent('effect = "read"\ntimeout = 3'))
    model.script(call(f"faulty__{tool}"), call("faulty__echo"), say("Done."))

    run(agent)

    assert (results(agent)[-1].text, len(process.starts)) == ("echo", starts)


@pytest.mark.parametrize("status", [404, 400])
def test_a_call_reaches_a_server_that_restarted_since_the_listing(model, notes_over_http, status):
    notes_over_http.lost_session_status = status

    def restart(body):
        notes_over_http.stop()
        notes_over_http.start()
        return call("notes__add", text="one")

    agent = make_agent(model, over_http(notes_over_http.reach))
    model.script(restart, say("Done."))

    run(agent)

    assert [result.text for result in results(agent)] == ["Kept note 1."]


def test_a_server_without_the_handshake_is_reached_too(model, notes_over_http):
    notes_over_http.takes_handshake = False
    agent = make_agent(model, over_http(notes_over_http.reach))

    assert result_of(agent, model, "notes__add", text="one").text == "Kept note 1."
    assert notes_over_http.headers[-1]["mcp-protocol-version"] >= "2026"


def test_every_request_carries_the_token_and_headers(model, notes_over_http, monkeypatch):
    token = "nt-" + "k4" * 12
    monkeypatch.setenv("NOTES_TOKEN", token)
    keys = 'bearer_env = "NOTES_TOKEN"\nheaders = { X-Team = "ops" }'
    agent = make_agent(model, over_http(notes_over_http.reach, keys))

    result_of(agent, model, "notes__add", text="one")

    sent = {(each["authorization"], each["x-team"]) for each in notes_over_http.headers}
    assert sent == {(f"Bearer {token}", "ops")}
    assert token not in str([event.stored for event in events(agent.main_session)])


@pytest.mark.parametrize(
    ("answer", "keys", "cause"),
    [
        ((401, "Who?"), "", "HTTP 401 Unauthorized"),
        ((404, "Where?"), "", "Not Found"),
        ((200, "<p>Hi", {"Content-Type": "text/html"}), "", "Unexpected content type: text/html"),
        ((200, "x" * 1_100_000, {"Content-Type": "application/json"}), "max_bytes = 9", "9 bytes"),
        ((200, "{}", {"Content-Encoding": "gzip"}), "", "compressed"),
        (..., "", "disconnected"),
        ({}, 'bearer_env = "NOT_SET_ANYWHERE"', "NOT_SET_ANYWHERE is not set"),
    ],
    ids=["401", "404", "html", "huge", "gzip", "dropped", "no token"],
)
def test_an_address_that_will_not_serve_is_explained(model, tools, answer, keys, cause):
    tools.answers["/mcp"] = answer
    agent = make_agent(model, over_http(f'url = "{tools.url}/mcp"', keys))

    assert run(agent).status == "done"
    assert cause in warnings(agent)
