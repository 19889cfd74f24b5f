"""Replies are read alike from both protocols, and from servers that bend them."""

import pytest

from sessions_app.messages import Call, Message, Usage
from tests.support.model_server import call, calls, say, stream

OSLO, ROME = '{"city": "Oslo"}', '{"city": "Rome"}'


def deltas(*parts, usage=None):
    chunks = [{"choices": [{"delta": part}]} for part in parts]
    finish = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    return stream(*chunks, finish, {"choices": [], "usage": usage}, "[DONE]")


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def answered(reply):
    """The history that follows from a reply with one call."""
    made = Message("assistant", calls=(Call("c1", "weather", {}),), thinking=reply.thinking)
    return [made, Message("tool", "Mild.", call_id="c1")]


@pytest.mark.parametrize("plain", [False, True])
def test_text_reasoning_calls_and_usage_are_read(server, ask, protocol, plain):
    both = ("weather", OSLO, "a"), ("weather", ROME, "b")
    options = {"text": "Looking.", "reasoning": "Two cities.", "usage": (50, 9), "chunk_size": 3}
    server.script(calls(*both, plain=plain, **options))
    reply = ask(protocol)
    assert (reply.text, reply.finish) == ("Looking.", "stop")
    assert reply.usage == Usage(input=50, output=9)
    assert [piece.text for piece in reply.thinking] == ["Two cities."]
    assert [(c.provider_id, c.name, c.arguments, c.problem) for c in reply.calls] == [
        ("a", "weather", {"city": "Oslo"}, ""),
        ("b", "weather", {"city": "Rome"}, ""),
    ]


@pytest.mark.parametrize(("finish", "held"), [("length", [False, True]), ("refusal", [True, True])])
def test_a_cut_holds_back_the_last_call_and_a_refusal_all(server, ask, protocol, finish, held):
    server.script(calls(("weather", OSLO), ("weather", ""), finish=finish))
    reply = ask(protocol)
    assert reply.finish == finish
    assert [bool(proposed.problem) for proposed in reply.calls] == held


def test_broken_arguments_are_kept_raw_with_a_problem(server, ask, protocol):
    server.script(calls(("weather", '{"city": "Os')))
    [proposed] = ask(protocol).calls
    assert (proposed.arguments, proposed.raw_arguments) == ({}, '{"city": "Os')
    assert "not a valid JSON object" in proposed.problem


@pytest.mark.parametrize("usage", [None, (0, 0)])
def test_a_server_that_does_not_count_gives_no_usage_or_cost(server, ask, protocol, usage):
    server.script(say("Mild.", usage=usage))
    reply = ask(protocol, prices={"input": 1, "output": 1})
    assert (reply.usage, reply.cost) == (None, None)


STREAMED_CALLS = {
    "no ids": [fragment(OSLO, "w", index=0), fragment(ROME, "w", index=1)],
    "no indexes": [fragment("", "w", id="a"), fragment(OSLO), fragment(ROME, "w", id="b")],
    "neither": [fragment(OSLO, "w"), fragment("", "w"), fragment(ROME)],
    "one index": [fragment(OSLO, "w", index=0, id="a"), fragment(ROME, "w", index=0, id="b")],
    "one id": [fragment(OSLO, "w", index=0, id="a"), fragment(ROME, "w", index=1, id="a")],
    "one of each": [fragment(OSLO, "w", index=0, id="a"), fragment(ROME, "w", index=0, id="a")],
    "objects": [fragment({"city": "Oslo"}, "w"), fragment({"city": "Rome"}, "w")],
    "interleaved": [
        fragment(OSLO[:5], "w", index=0),
        fragment(ROME[:5], "w", index=1),
        fragment(OSLO[5:], index=0),
        fragment(ROME[5:], index=1),
    ],
    "name on every fragment": [
        fragment(OSLO[:5], "w", index=0, id="a"),
        fragment(OSLO[5:], "w", index=0, id="a"),
        fragment("", "w", index=0, id="a"),
        fragment(ROME, "w", index=1, id="b"),
    ],
    "said again at the end": [
        fragment(OSLO, "w", index=0, id="a"),
        fragment(ROME, "w", index=1, id="b"),
        fragment(ROME, "w", index=1, id="b"),
    ],
}


@pytest.mark.parametrize("style", STREAMED_CALLS)
def test_two_streamed_calls_stay_two_however_they_are_numbered(server, ask, style):
    server.script(deltas(*STREAMED_CALLS[style]))
    assert [(c.name, c.raw_arguments) for c in ask().calls] == [("w", OSLO), ("w", ROME)]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_returns_in_the_field_that_it_came_in(server, ask, field):
    server.script(deltas({field: "Need "}, {field: "data."}, fragment(OSLO, "weather")))
    ask(history=answered(ask()))
    assert server.requests[1]["messages"][2][field] == "Need data."


def test_openrouter_details_are_joined_and_sent_back_whole(server, ask):
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    encrypted = {"type": "reasoning.encrypted", "index": 1, "data": "opaque"}
    server.script(
        deltas(
            {"reasoning": "Need ", "reasoning_details": [text | {"text": "Need "}]},
            {"reasoning": "data.", "reasoning_details": [text | {"text": "data."}]},
            {"reasoning_details": [text | {"signature": "signed"}, encrypted]},
            fragment(OSLO, "weather"),
        )
    )
    reply = ask()
    assert [piece.text for piece in reply.thinking] == ["Need data.", ""]
    assert "Need" not in str([piece.sealed for piece in reply.thinking])
    ask(history=answered(reply))
    whole = text | {"text": "Need data.", "signature": "signed"}
    assert server.requests[1]["messages"][2]["reasoning_details"] == [whole, encrypted]


def test_a_signed_block_survives_the_round_trip(server, ask):
    server.script(calls(call("weather"), reasoning=" Need data.\n", chunk_size=4))
    ask("anthropic", history=answered(ask("anthropic")))
    assert server.requests[1]["messages"][1]["content"][0]["thinking"] == " Need data.\n"


def test_anthropic_redacted_thinking_and_cached_input_are_read(server, ask):
    counts = {"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 20}
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    last_counts = {"input_tokens": None, "output_tokens": 7}
    server.script(
        stream(
            {"type": "message_start", "message": {"usage": counts}},
            {"type": "ping"},
            {"type": "content_block_start", "index": 0, "content_block": redacted},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last_counts},
        )
    )
    reply = ask("anthropic")
    assert reply.usage == Usage(input=115, output=7, cache_read=90, cache_write=20)
    assert [piece.sealed for piece in reply.thinking] == [{"data": "opaque"}]


@pytest.mark.parametrize(
    "cached", [{"prompt_tokens_details": {"cached_tokens": 60}}, {"prompt_cache_hit_tokens": 60}]
)
def test_cached_tokens_and_a_stated_cost_are_read(server, ask, cached):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "cost": 0.25} | cached
    server.script(deltas({"content": "Mild."}, usage=usage))
    reply = ask()
    assert (reply.usage, reply.cost) == (Usage(input=100, output=5, cache_read=60), 0.25)


def test_an_emoji_split_between_chunks_is_joined(server, ask):
    server.script(deltas({"content": "\ud83d"}, {"content": "\ude00"}))
    assert ask().text == "😀"


def test_a_refusal_field_is_the_answer_and_is_marked(server, ask):
    server.script(deltas({"refusal": "I cannot."}))
    reply = ask()
    assert (reply.text, reply.finish) == ("I cannot.", "refusal")
