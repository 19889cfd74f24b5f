"""However a stream is mangled, a client gets the calls that were allowed, and no byte of others."""

import asyncio
import json
from random import Random

import pytest

from agents_app.gateway.judging import EDIT_DOES_NOT_FIT
from agents_app.gateway.reply import UpstreamReply, reader_of
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.reader import UNKNOWN_KIND
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.llm.sse import EventSplitter
from sessions_app.log.read import find_session
from tests.agents_app.gateway.conftest import PATH
from tests.agents_app.gateway.sdks import deciding
from tests.agents_app.gateway.streams import MARK, PATHS, WORD, Accumulator, mangled, rechunked
from tests.support.agents import events
from tests.support.model_server import call, fail, say, stream

DENY = 'rules = [{ tool = "*", when = "tool != \'safe\'", then = "deny" }]'
pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer")  # Of unknown kinds.
each_protocol = pytest.mark.parametrize("protocol", PATHS)


@pytest.fixture(scope="module")
def accumulator():
    return Accumulator()


def relayed(protocol, writer, chunks):
    """Return the reply as it was read, and what the client was sent meanwhile."""
    reply = UpstreamReply(Connection("main", ModelSpec(model="m"), ""), 1, PROTOCOLS[protocol])
    splitter, sent = EventSplitter(), b""
    for event in (event for chunk in chunks for event in splitter.feed(chunk)):
        reply.read_event(event)
        sent += b"" if reply.error else writer.encode(writer.relay(reply.event))
    return reply, sent


def judged(protocol, document):
    return reader_of(PROTOCOLS[protocol], document).reply("").calls


@each_protocol
def test_a_client_gets_nothing_of_a_call_until_it_gets_just_what_was_judged(protocol, accumulator):
    released = 0
    for seed in range(150):
        random, writer = Random(seed), PROTOCOLS[protocol].writer("m", {})
        sent = b""
        for is_denied in [True] * random.randrange(2) + [False]:
            reply, more = relayed(protocol, writer, rechunked(mangled(protocol, random), random))
            sent += more + writer.encode(writer.keep_alive(visibly=random.random() < 0.5))
            sent += writer.encode(writer.abandon()) if is_denied else b""
        assert MARK.encode() not in sent, seed
        if reply.error or not reply.is_complete or len(reply.choices) > 1:
            continue

        document = reply.first.document()
        calls, logged = judged(protocol, document), reply.first.reply("").calls
        assert [each.name for each in calls] == [each.name for each in logged], seed
        if all(each.problem in ("", UNKNOWN_KIND) for each in logged):
            sent += writer.encode(writer.finish(document), is_last=True)
            got = accumulator.calls_in(protocol, sent)
            assert [name for name, _ in got] == [each.name for each in logged], seed
            for (_, arguments), *readings in zip(got, calls, logged, strict=True):
                assert readings[0].arguments == readings[1].arguments, seed
                assert arguments == readings[0].arguments or readings[0].problem, seed
            released += bool(got)
    assert released > 40


@pytest.fixture
def post(gateway, model):
    """Sends a request in a session of its own. The model takes any history."""

    def post(protocol, session, *, streams=True):
        key = "input" if protocol == "responses" else "messages"
        body = {key: [{"role": "user", "content": "Go."}], "stream": streams}
        named = {"x-harness-session": session}
        return gateway.request(path=PATH + PATHS[protocol], json=body, headers=named)

    return post


@each_protocol
def test_no_byte_of_a_denied_call_passes_the_application(
    protocol, gateway, model, post, accumulator, lenient
):
    gateway.define(DENY, f'protocol = "{protocol}"')
    outcomes = set()
    for seed in range(13):
        random, streams = Random(seed), seed % 4 > 0
        replies = [stream(*mangled(protocol, random)), call("safe", n=seed)]
        model.respond = lambda body, replies=replies: replies.pop(0)

        response = gateway.runner.run(post(protocol, f"s{seed}", streams=streams))

        session = find_session(f"s{seed}")
        assert MARK not in response.text, seed
        assert len(events(session, "MODEL_CALL")) == 2 - len(replies), seed
        started = [(e.body.tool, e.body.arguments) for e in events(session, "TOOL_STARTED")]
        assert started == ([] if replies else [("safe", {"n": seed})]), seed
        if streams and started:
            assert accumulator.calls_in(protocol, response.content) == started, seed
        outcomes.add(bool(started))
    assert outcomes == {True, False}


@pytest.mark.parametrize("streams", [True, False])
def test_an_error_that_holds_a_call_is_passed_on_without_it(gateway, model, post, streams):
    gateway.define(DENY)
    model.script(fail(400, f"{WORD} is wrong.", code="tool_use_failed", failed_generation=WORD))

    response = gateway.runner.run(post("openai", "s", streams=streams))

    assert (response.status_code, response.json()["error"]["code"]) == (400, "tool_use_failed")
    assert MARK not in response.text
    assert WORD in events(find_session("s"), "MODEL_CALL")[0].body.error


def chat_reply(made):
    tokens = {"content": [{"token": WORD, "logprob": 0, "top_logprobs": []}]}
    choice = {"delta": {"tool_calls": [{"index": 0, "id": "c", **made}]}, "logprobs": tokens}
    return stream({"raw": WORD, "choices": [choice | {"finish_reason": "tool_calls"}]})


def decided(gateway, request, decision):
    async def both():
        asking = asyncio.create_task(request)
        await decision(asking)
        return await asking

    return gateway.runner.run(both())


def test_nothing_repeats_the_arguments_that_an_approver_replaced(gateway, model, post, accumulator):
    gateway.define('rules = [{ tool = "*", then = "ask" }]')
    model.script(chat_reply({"function": {"name": "drop", "arguments": json.dumps({"t": WORD})}}))

    response = decided(gateway, post("openai", "s"), deciding("approve", arguments={"t": "old"}))

    assert accumulator.calls_in("openai", response.content) == [("drop", {"t": "old"})]
    assert MARK not in response.text


def test_an_edit_that_a_call_has_no_place_for_denies_it(gateway, model, post, lenient):
    gateway.define('rules = [{ tool = "*", then = "ask" }]')
    model.script(chat_reply({"type": "custom", "custom": {"name": "sh", "input": WORD}}), say("Oh"))

    response = decided(gateway, post("openai", "s"), deciding("approve", arguments={"cmd": "ls"}))

    assert "tool_calls" not in response.text and EDIT_DOES_NOT_FIT in str(model.requests[1])


def test_a_call_of_an_unknown_kind_asks_though_no_rule_covers_it(gateway, model, post):
    gateway.define('rules = [{ tool = "other", then = "deny" }]', 'protocol = "responses"')
    item = {"type": "teleport_call", "call_id": "c", "to": "Mars"}
    model.script(stream({"type": "response.completed", "response": {"output": [item]}}))

    response = decided(gateway, post("responses", "s"), deciding("approve"))

    assert json.loads(response.text.rpartition("data: ")[2])["response"]["output"] == [item]
