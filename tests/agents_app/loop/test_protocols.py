"""Real runs in each protocol: what a model wrote goes back as it was, and only to that model."""

from itertools import permutations

import pytest
from django.core.management import call_command

from harness_site.redaction.execute import erase_events
from sessions_app.context.derive import derive_context, request_for
from sessions_app.llm.client import request_body
from sessions_app.log.read import find_session
from tests.support import logs
from tests.support.agents import (
    OPERATOR,
    agent_file,
    apply_text,
    events,
    make_agent,
    run,
)
from tests.support.api import Api
from tests.support.leaks import holders_of
from tests.support.memories import every_request_rebuilds
from tests.support.model_dialects import sign
from tests.support.model_server import (
    call,
    calls,
    interleaved,
    say,
    stream,
    think,
)
from tests.support.streams import events_of
from tests.support.transfers import exported, upload

pytestmark = pytest.mark.usefixtures("db")

PROTOCOLS = ["openai", "responses", "anthropic"]
KEY = "sk-ant-api03-" + "Zq8xV2mN4pL7" * 4
THOUGHTS = "First.", "Second.", "Third."


def mixed(text="Looking.", *more, **options):
    first, second, third = map(think, THOUGHTS)
    blocks = first, say(text), second, call("get_status"), third, *more
    return interleaved(*blocks, call("stop_instance", id="i-1"), **options)


def reply_in(request):
    """The blocks or items of the model's own, in a request of Anthropic's or of Responses."""
    if "input" in request:
        return [i for i in request["input"] if i.get("role") != "user" and "output" not in i]
    [reply] = [message for message in request["messages"] if message["role"] == "assistant"]
    return reply["content"]


def with_block(block, answer):
    """An Anthropic stream in which a block of the provider's own comes first."""
    opening, *rest = events_of("anthropic", answer)
    return stream(
        opening, {"type": "content_block_start", "index": 9, "content_block": block}, *rest
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_write_that_is_opened_empty_and_then_sent_again_runs_once(model, tools, protocol):
    tool = f'[[agents.fleet.tools]]\nname = "scale"\nurl = "{tools.url}/scale"\neffect = "write"\n'
    tool += 'parameters = { type = "object", properties = { to = { type = "integer" } } }'
    model.script(calls(("scale", {}, "x"), ("scale", {"to": 3}, "x")))

    assert run(make_agent(model, tool, protocol=protocol)).status == "done"

    assert [request.body for request in tools.received] == [{"to": 3}]


def test_anthropic_gets_its_blocks_back_in_their_order(model, tools):
    model.script(mixed())

    run(make_agent(model, tools.fleet, protocol="anthropic"))

    sent = reply_in(model.requests[1])
    assert [block.get("thinking") or block.get("text") or block["name"] for block in sent] == [
        *("First.", "Looking.", "Second.", "get_status", "Third.", "stop_instance")
    ]
    assert [block["signature"] for block in sent[::2]] == [*map(sign, THOUGHTS)]


def test_responses_gets_its_items_back_in_order_with_their_ids_and_phase(model, tools):
    model.script(mixed(phases=("commentary",)))

    run(make_agent(model, tools.fleet, protocol="responses"))

    sent = reply_in(model.requests[1])
    assert [item["id"].split("_")[0] for item in sent] == ["rs", "msg", "rs", "fc", "rs", "fc"]
    assert [item["id"].split("_")[-1] for item in sent] == list("012345")
    assert [item["encrypted_content"] for item in sent[::2]] == [*map(sign, THOUGHTS)]
    assert (sent[1]["phase"], sent[1]["content"][0]["text"]) == ("commentary", "Looking.")
    assert [item["name"] for item in sent[3::2]] == ["get_status", "stop_instance"]
    assert model.requests[1]["store"] is False


@pytest.mark.parametrize("protocol", ["responses", "anthropic"])
def test_a_masked_text_keeps_its_place_and_so_does_the_next(model, tools, protocol):
    model.script(mixed(f"Using {KEY} now.", say("Stopping it.")))

    run(make_agent(model, tools.fleet, protocol=protocol))

    sent = reply_in(model.requests[1])
    texts = {n: (b.get("content") or [b])[0].get("text") for n, b in enumerate(sent)}
    assert [n for n in texts if texts[n]] == [1, 5]
    assert (texts[1][:14], texts[1][-6:], texts[5]) == ("Using [masked:", "] now.", "Stopping it.")
    assert holders_of(KEY) == set()


def signed_answer(protocol):
    """An answer with opaque data, and a mark by which to find that data in a request."""
    if protocol != "openai":
        return mixed(phases=("commentary",)), sign(THOUGHTS[0])
    opening, named, *rest = events_of(protocol, calls(("get_status", "{}", "x")))
    named["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = {"signature": "OPAQUE"}
    return stream(opening, named, *rest), "OPAQUE"


def switch(model, tools, protocol, name):
    text = agent_file(model, tools.fleet, protocol=protocol)
    apply_text(text.replace('model = "scripted"', f'model = "{name}"'))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_opaque_data_goes_only_to_the_model_that_wrote_it(model, tools, protocol):
    answer, mark = signed_answer(protocol)
    model.script(answer)
    agent = make_agent(model, tools.fleet, protocol=protocol)
    run(agent)
    assert mark in str(model.requests[-1])

    switch(model, tools, protocol, "another")
    assert run(agent).status == "done"

    assert model.requests[-1]["model"] == "another"
    assert not any(word in str(model.requests[-1]) for word in (mark, "msg_", "fc_", "phase"))


@pytest.mark.parametrize("name", ["scripted", "another"])
@pytest.mark.parametrize(("first", "second"), list(permutations(PROTOCOLS, 2)))
def test_a_session_switches_protocol_and_back_and_verifies(model, tools, first, second, name):
    agent = make_agent(model, tools.fleet, protocol=first)
    for protocol, model_name in (first, "scripted"), (second, name), (first, "scripted"):
        switch(model, tools, protocol, model_name)
        answer, mark = signed_answer(protocol)
        model.script(answer)
        before = len(model.requests)

        assert run(agent).status == "done"

        opening, last = map(str, model.requests[before:])
        assert opening.count('"ok"') >= before // 2, "Earlier results are still there."
        assert mark in last
        if protocol == second:
            assert signed_answer(first)[1] not in opening
    assert every_request_rebuilds(agent.main_session)
    call_command("verify")


@pytest.mark.parametrize("protocol", ["openai", "responses"])
def test_tokens_that_are_only_in_the_total_are_charged(model, protocol):
    model.script(say("Done.", usage=(600, 10), hidden_tokens=20_000))
    agent = make_agent(model, protocol=protocol, model_extra="prices = { input = 0, output = 1 }")

    run(agent)

    [record] = events(agent.main_session, "MODEL_CALL")
    assert (record.body.usage.output, record.body.cost) == (20_010, pytest.approx(0.02001))


def test_a_layout_survives_export_and_import(model, tools, api, empty_the_database):
    model.script(mixed(phases=("commentary",)))
    agent = make_agent(model, tools.fleet, protocol="responses")
    run(agent)
    written = events(agent.main_session, "ASSISTANT_MSG")[0].body
    file = exported(api, "fleet")
    empty_the_database()
    api = Api.with_role("admin")

    [made] = upload(api, file)["sessions"]

    copy = find_session(made["name"])
    assert len(written.layout.blocks) == 6
    assert events(copy, "ASSISTANT_MSG")[0].body == written
    assert every_request_rebuilds(copy)


def test_a_providers_own_block_goes_back_masked_and_is_gone_after_redaction(model, tools):
    block = {"type": "compaction", "content": f"Quokka holds {KEY}"}
    model.script(with_block(block, say("Looking.")))
    agent = make_agent(model, tools.fleet, protocol="anthropic")
    run(agent)
    session = agent.main_session
    following = request_body(request_for(derive_context(session)))
    assert reply_in(following)[0]["content"].startswith("Quokka holds [masked:")
    assert holders_of(KEY) == set()

    erase_events(session, events(session, "ASSISTANT_MSG")[:1], actor=OPERATOR)

    assert run(agent).status == "done"
    assert events(session, "ASSISTANT_MSG")[0].body.layout is None
    assert "Quokka" not in str([model.requests[-1], [event.payload for event in events(session)]])


def test_a_block_too_large_to_keep_does_not_cost_the_reply(model, tools):
    block = {"type": "compaction", "content": logs.prose(200_000)}
    model.script(with_block(block, calls(("get_status", "{}", "x"), text="Looking.")))

    run(make_agent(model, tools.fleet, protocol="anthropic"))

    assert [block["type"] for block in reply_in(model.requests[1])] == ["text", "tool_use"]
