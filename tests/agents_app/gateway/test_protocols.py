"""What the gateway does for Chat Completions, it does in Messages and Responses."""

import gzip
import json

import pytest
import zstandard
from django.core.management import call_command

from agents_app.gateway.request import read_request
from agents_app.oversight.budgets import spent_today
from agents_app.oversight.pausing import pause_agent, resume_agent
from sessions_app.actions.feedback import give_feedback
from sessions_app.context.rebuild import rebuild
from sessions_app.errors import Refusal
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.log.read import find_session
from tests.agents_app.gateway.conftest import PATH
from tests.agents_app.gateway.sdks import COUNT, DENY, DROP, assert_sound, history
from tests.agents_app.gateway.streams import PATHS
from tests.support.agents import OPERATOR, events, types
from tests.support.model_dialects import DIALECTS
from tests.support.model_server import calls, fail, interleaved, say, server_sent, stream, think
from tests.support.pages import signed_in
from tests.support.transfers import records

HELLO = [{"role": "user", "content": "Hello."}]
BODIES = {
    "openai": {"messages": HELLO},
    "anthropic": {"messages": HELLO, "max_tokens": 9},
    "responses": {"input": "Hello."},
}
CACHED = {"cache_control": {"type": "ephemeral"}}
newer_protocols = pytest.mark.parametrize("protocol", ["anthropic", "responses"])


def rebuilt(session):
    return [rebuild(session, event.body).body for event in events(session, "MODEL_CALL")]


def test_a_conversation_is_logged_steered_charged_inspected_and_exported(sdk, gateway, model, api):
    agent = gateway.define(
        "", f'protocol = "{sdk.protocol}"\nprices = {{ input = 2, output = 10 }}'
    )
    sdk.say("How many?", interleaved(think("Count."), say("Counting."), COUNT, usage=(900, 100)))
    give_feedback(sdk.session, "Use words.", actor=OPERATOR)
    give_feedback(agent.main_session, "Be brief.", actor=OPERATOR, standing=True, agent_wide=True)
    sdk.give_results(say("Nine.", usage=(900, 100)))
    sdk.say("Thanks.", say("Welcome.", usage=(900, 100)))

    counts = {"USER_MSG": 2, "ASSISTANT_MSG": 3, "TOOL_RESULT": 1, "INSTRUCTIONS": 1}
    assert {kind: types(sdk.session).count(kind) for kind in counts} == counts
    note = history(model.requests[1])[-1]["content"]
    assert "Use words." in note and "Be brief." in note
    assert spent_today(agent).cost == pytest.approx(3 * 0.0028)
    assert_sound(sdk, model)
    call_command("verify")
    seq = events(sdk.session, "MODEL_CALL")[-1].seq
    inspector = signed_in("operator").get(f"{sdk.session.get_absolute_url()}inspect/{seq}/").text
    assert all(words in inspector for words in ("Verified", "Use words.", "Nine."))
    [line] = records(api, sdk.name, format="openai")
    replies = [each["content"] for each in line["messages"] if each["role"] == "assistant"]
    assert replies == ["Counting.", "Nine.", "Welcome."] and len(line["tools"]) == 2


def test_a_message_is_logged_once_though_its_cache_marker_and_its_form_change(gateway, model):
    gateway.define(model_extra='protocol = "anthropic"')
    system, messages, sent = [{"type": "text", "text": "Be kind."} | CACHED], [], []
    for turn in range(3):
        marked = {"role": "user", "content": [{"type": "text", "text": f"Turn {turn}."} | CACHED]}
        reminder = {"role": "system", "content": f"Reminder {turn}."}
        body = {"model": "scripted", "system": system, "max_tokens": 9, "novel": {"a": [1]}}
        sent.append(body | {"messages": [*messages, marked, reminder]})
        model.script(interleaved(think("Hm."), say(f"Reply {turn}.")))
        reply = {
            "role": "assistant",
            "content": gateway.post("anthropic", sent[-1]).json()["content"],
        }
        messages += [{"role": "user", "content": f"Turn {turn}."}, reminder, reply]

    session = find_session("s")
    assert model.requests == sent == rebuilt(session)
    turn = ["USER_MSG", "OBSERVATION", "GATEWAY_REQUEST", "MODEL_CALL", "ASSISTANT_MSG"]
    assert types(session) == ["INSTRUCTIONS", *turn * 3]


@newer_protocols
def test_with_no_rules_a_stream_keeps_every_byte(gateway, model, protocol):
    gateway.define(model_extra=f'protocol = "{protocol}"')
    answer = calls(("find", {"a": "é"}, "c"), text="Looking.", reasoning="Hm.")
    sent = list(DIALECTS[f"/v1{PATHS[protocol]}"].events({"model": "m"}, answer, (5, 2)))
    sent[2:2] = [{"type": "novel", "usage": {"é": 1}}, '{"type":   "ping"}']
    model.script(stream(*sent))

    response = gateway.post(protocol, BODIES[protocol] | {"stream": True})

    assert response.text == "".join(map(server_sent, sent))
    assert events(find_session("s"), "MODEL_CALL")[0].body.error == ""


@newer_protocols
def test_errors_have_the_protocols_shape_and_the_providers_are_unchanged(gateway, model, protocol):
    agent = gateway.define(f"budget.tokens_per_day = 100\n{DENY}", f'protocol = "{protocol}"')

    def refusal(body=BODIES[protocol], **options):
        response = gateway.post(protocol, body, **options)
        outer = response.json()
        assert outer.get("type") == ("error" if protocol == "anthropic" else None)
        assert {"type", "message"} <= outer["error"].keys()
        return response.status_code, outer["error"]["code"]

    own = {"type": "error", "error": {"type": "overloaded_error", "code": "busy"}, "novel": 1}
    model.script(fail(529, body=own), say("Hi.", usage=(90, 10)))
    assert gateway.post(protocol, BODIES[protocol]).content == json.dumps(own).encode()
    assert refusal(headers={"authorization": "Bearer wrong"}) == (401, "invalid_api_key")
    assert refusal({}) == (400, "invalid_request")
    pause_agent(agent, actor=OPERATOR)
    assert refusal() == (423, "paused")
    resume_agent(agent, actor=OPERATOR)
    assert gateway.post(protocol, BODIES[protocol]).is_success
    assert refusal() == (429, "budget_exceeded")


@pytest.mark.parametrize("rules", ["", DENY], ids=["passed", "judged"])
def test_a_stream_that_breaks_raises_in_the_sdk(sdk, rules):
    sdk.define(rules)

    with pytest.raises(Exception, match="connection broke"):
        sdk.say("Go.", interleaved(say("Half of it"), DROP, chunk_size=2).breaking_off(5))


ODD_VALUES = [None, 7, "x", [], [7], [{}], {}, {"type": []}, [{"type": {}}], [{"role": 7}]]


@pytest.mark.parametrize("protocol", PATHS)
def test_no_malformed_request_is_an_error_of_the_consoles(protocol):
    key = "input" if protocol == "responses" else "messages"
    fields = ("role", "type", "content", "items", "system", "instructions", "input", "tools")
    starts = [*({"role": r} for r in ("user", "assistant")), {"type": "additional_tools"}, {}]
    messages = [start | {name: odd} for start in starts for name in fields for odd in ODD_VALUES]
    bodies = [{key: [message]} for message in (*messages, *ODD_VALUES)]
    bodies += [BODIES[protocol] | {name: odd} for name in fields for odd in ODD_VALUES]
    refused = 0
    for body in bodies:
        try:
            content, spoken = json.dumps(body).encode(), PROTOCOLS[protocol]
            request = read_request(content, session_name="", is_retry=False, protocol=spoken)
        except Refusal:
            refused += 1
        else:
            sent = [message.sent for message in request.messages]
            assert spoken.history.join(sent, request.parameters) == body
    assert 0 < refused < len(bodies)


def test_another_familys_protocol_is_refused_with_the_fix(gateway, model):
    error = gateway.post("anthropic", BODIES["anthropic"]).json()["error"]

    assert error["code"] == "protocol_mismatch" and 'protocol = "anthropic"' in error["message"]
    assert model.requests == []
    assert gateway.post("responses", BODIES["responses"]).is_success


@pytest.mark.parametrize("encoding, pack", [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_body_is_read_up_to_the_same_limit(gateway, settings, encoding, pack):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 20_000

    def status(content):
        headers = {"content-encoding": encoding}
        return gateway.send(path=f"{PATH}/responses", content=content, headers=headers).status_code

    assert status(pack(b'{"input": "Hello."}')) == 200
    assert status(pack(b'{"input": "%s"}' % (b"a" * 5_000_000))) == 413
    assert status(b'{"input": "Hello."}') == status(pack(b'{"input": "Hello."}')[:-12]) == 400


def test_codexs_tools_are_logged_and_judged_but_hosted_ones_only_shown(gateway, model, lenient):
    rule = """{ tool = "patch", when = "args.input.contains('Delete')", then = "deny" }"""
    gateway.define(f"rules = [{rule}]", 'protocol = "responses"')
    group = {"type": "namespace", "name": "team", "tools": [{"type": "function", "name": "spawn"}]}
    tools = [group, {"type": "custom", "name": "patch"}, {"type": "web_search"}]
    given = [{"type": "additional_tools", "role": "developer", "tools": tools}, *HELLO]
    search = {"type": "web_search_call", "id": "ws", "action": {"query": "q"}}
    delete = {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "Delete x"}
    spawn = {"type": "function_call", "call_id": "b", "name": "spawn", "arguments": "{}"}
    made = [spawn | {"namespace": "team"}, delete | {"call_id": "c", "input": "Add x"}]
    for output in ([search, delete], [search, *made]):
        model.script(fail(200, body={"id": "resp", "status": "completed", "output": output}))

    def ask(items):
        body = {"input": items, "store": False}
        return gateway.post("responses", body, session=None, headers={"session-id": "ab"}).json()

    output = ask(given)["output"]
    results = [
        {"type": f"{c['type']}_output", "call_id": c["call_id"], "output": "ok"} for c in made
    ]
    ask([*given, *output, *results])

    session = find_session("support-ab")
    assert output == [search, *made]
    assert model.requests[1]["input"][-1]["type"] == "custom_tool_call_output"
    assert model.requests[2]["input"] == [*model.requests[1]["input"], *output, *results]
    assert rebuilt(session) == model.requests
    [prompt] = events(session, "INSTRUCTIONS")
    assert [tool.name for tool in prompt.body.tools] == ["spawn", "patch", "web_search"]
    assert [event.body.tool for event in events(session, "TOOL_STARTED")] == ["spawn", "patch"]
    assert not any(event.body.aside for event in events(session, "GATEWAY_REQUEST"))
