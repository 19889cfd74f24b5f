"""What is sent to a model is legal, repeatable, and only ever grows at its end."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.llm.client import request_body
from sessions_app.llm.protocols.chat_completions.request import wire_messages
from sessions_app.llm.spec import ModelSpec
from sessions_app.messages import Call, Message, Picture, Request, Thinking, ToolSpec
from tests.support.model_server import (
    alternation_violations,
    anthropic_violations,
    openai_violations,
)

PNG = Picture("image/png", "aGk=")
ASK = Message("user", "Status?")
RESULT = Message("tool", "ok", call_id="c1")
SIGNED = Thinking(text="Hm.", source="thinking", sealed={"signature": "s"})
UNSEALED = Thinking(text="Hm.", source="thinking")
REDACTED = Thinking(source="redacted_thinking", sealed={"data": "d"})
PLAIN = Thinking(text="Hm.", source="reasoning_content")
DETAIL = Thinking(text="Hm.", source="reasoning_details", sealed={"type": "reasoning.text"})
CHECKERS = {"openai": openai_violations, "anthropic": anthropic_violations}


def request(*messages, system="", tools=(), **spec):
    return Request(ModelSpec(**{"model": "m"} | spec).profile("main"), system, messages, tools)


def body(*messages, **options):
    return request_body(request(*messages, **options))


def calling(*thinking):
    return Message("assistant", calls=(Call("c1", "status", {}),), thinking=thinking)


texts = st.sampled_from(["", " \n", "Hello", "你好", "half \ud83d", "\x00"])
pictures = st.sampled_from([(), (), (PNG,), (Picture("image/svg+xml", "aGk="),)])
thoughts = st.lists(st.sampled_from([SIGNED, UNSEALED, REDACTED, PLAIN, DETAIL]), max_size=2)


@st.composite
def exchanges(draw):
    """Lists of messages, between any two of which a request may be made."""
    drawn = []
    for turn in range(draw(st.integers(0, 6))):
        if draw(st.booleans()):
            drawn.append([Message("user", draw(texts), draw(pictures))])
            continue
        ids = [f"c{turn}_{n}" for n in range(draw(st.integers(0, 2)))]
        calls = tuple(Call(id, "status", {"note": draw(texts)}) for id in ids)
        reply = Message("assistant", draw(texts), calls=calls, thinking=tuple(draw(thoughts)))
        results = [
            Message("tool", draw(texts), draw(pictures), call_id=id, is_error=draw(st.booleans()))
            for id in ids
        ]
        drawn.append([reply, *results])
    return drawn


@pytest.mark.parametrize("protocol", CHECKERS)
@settings(max_examples=150)
@given(exchanges(), texts, st.booleans(), st.sampled_from([(), (ToolSpec(name="status"),)]))
def test_any_conversation_makes_a_legal_body(protocol, drawn, system, strict, tools):
    messages = [message for exchange in drawn for message in exchange]
    sent = body(*messages, system=system, tools=tools, protocol=protocol, strict_alternation=strict)
    assert CHECKERS[protocol](sent) == []
    if strict:
        assert alternation_violations(sent) == []


@pytest.mark.parametrize("protocol", CHECKERS)
@settings(max_examples=100)
@given(exchanges())
def test_more_messages_leave_the_earlier_ones_as_they_were(protocol, drawn):
    messages, earlier = [ASK], []
    for exchange in drawn:
        messages += exchange
        sent = body(*messages, protocol=protocol)["messages"]
        assert sent[: len(earlier)] == earlier
        # A closing "Continue." stands in for a prompt, and gives way to a real one.
        earlier = sent[:-1] if "Continue." in json.dumps(sent[-1]) else sent


@pytest.mark.parametrize("protocol", CHECKERS)
def test_a_reply_to_a_bridge_keeps_that_bridge_before_it(protocol):
    first = body(ASK, Message("assistant", "Fine."), protocol=protocol)["messages"]
    second = body(ASK, Message("assistant", "Fine."), calling(), RESULT, protocol=protocol)
    assert second["messages"][:3] == first


def test_wire_messages_adds_nothing_to_the_conversation():
    messages = [Message("assistant", "One."), Message("assistant", "Two.")]
    assert wire_messages(request(*messages, system="Be brief.")) == [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": "One."},
        {"role": "assistant", "content": "Two."},
    ]


def test_importing_the_client_needs_no_sdk_and_no_database():
    script = "import sys, sessions_app.llm.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"openai", "anthropic", "genai_prices", "django.db"} & set(loaded)


def test_strict_alternation_merges_neighbours_and_bridges_a_result_to_a_user():
    stop = Message("user", "Stop.")
    sent = body(ASK, stop, calling(), RESULT, stop, strict_alternation=True)["messages"]
    assert [m["role"] for m in sent] == ["user", "assistant", "tool", "assistant", "user"]
    assert sent[0]["content"] == "Status?\n\nStop."


def test_the_order_of_argument_keys_does_not_change_the_body():
    def with_arguments(arguments):
        return body(ASK, Message("assistant", calls=(Call("c1", "t", arguments),)), RESULT)

    assert with_arguments({"a": 1, "b": 2}) == with_arguments({"b": 2, "a": 1})


@pytest.mark.parametrize(
    ("spec", "limit"),
    [
        ({"model": "gpt-4.1"}, {"max_completion_tokens": 99}),
        ({"model": "o3", "base_url": "http://localhost/v1"}, {"max_completion_tokens": 99}),
        ({"model": "qwen3", "base_url": "http://localhost/v1"}, {"max_tokens": 99}),
        ({"max_tokens_field": "max_tokens"}, {"max_tokens": 99}),
        ({"extra_body": {"max_tokens": 7}}, {"max_tokens": 7}),
        ({"protocol": "anthropic"}, {"max_tokens": 99}),
    ],
)
def test_the_reply_limit_goes_in_the_one_field_that_the_server_reads(spec, limit):
    sent = body(ASK, max_output_tokens=99, **spec)
    assert {key: value for key, value in sent.items() if key.startswith("max_")} == limit


def test_reasoning_goes_back_beside_a_call_only():
    answer = Message("assistant", "Fine.", thinking=(PLAIN,))
    sent = body(ASK, calling(PLAIN), RESULT, answer, ASK)["messages"]
    assert [m.get("reasoning_content") for m in sent] == [None, "Hm.", None, None, None]


def test_deepseek_gets_the_reasoning_field_on_every_assistant_turn():
    answer = Message("assistant", "Fine.", thinking=(PLAIN,))
    sent = body(ASK, calling(), RESULT, answer, ASK, base_url="https://api.deepseek.com")
    assert [m.get("reasoning_content") for m in sent["messages"]] == [None, "", None, "Hm.", None]


@pytest.mark.parametrize(
    ("thinking", "spec"),
    [
        ([SIGNED, REDACTED], {}),
        ([PLAIN, DETAIL], {"protocol": "anthropic"}),
        ([UNSEALED, REDACTED], {"protocol": "anthropic"}),
        ([SIGNED.model_copy(update={"model": "other"})], {"protocol": "anthropic"}),
        ([PLAIN.model_copy(update={"model": "other"})], {}),
        ([DETAIL.model_copy(update={"sealed": None})], {}),
        ([Thinking(text="Hm.", source="think")], {}),
        ([PLAIN], {"send_reasoning": "never"}),
    ],
)
def test_foreign_or_unsealed_thinking_is_left_out_and_its_call_stays(thinking, spec):
    assert body(ASK, calling(*thinking), RESULT, **spec) == body(ASK, calling(), RESULT, **spec)


def test_signed_and_redacted_blocks_go_back_first_and_in_order():
    sent = body(ASK, calling(SIGNED, REDACTED), RESULT, protocol="anthropic")
    assert sent["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "redacted_thinking", "data": "d"},
        {"type": "tool_use", "id": "c1", "name": "status", "input": {}},
    ]
    assert sent["tool_choice"] == {"type": "none"}


def test_a_picture_from_a_tool_reaches_the_model_in_both_protocols():
    messages = ASK, calling(), Message("tool", "Chart", (PNG,), call_id="c1")
    picture = body(*messages)["messages"][3]["content"][1]
    assert picture["image_url"] == {"url": "data:image/png;base64,aGk="}
    result = body(*messages, protocol="anthropic")["messages"][2]["content"][0]
    assert result["content"][1]["source"]["data"] == "aGk="


def test_a_model_without_vision_is_told_that_a_picture_is_left_out():
    [sent] = body(Message("user", "Look.", (PNG,)), vision=False)["messages"]
    assert sent["content"].startswith("Look.\n\n[A picture is left out")


def test_anthropic_caching_is_on_until_switched_off():
    assert body(ASK, protocol="anthropic")["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in body(ASK, protocol="anthropic", prompt_cache=False)
