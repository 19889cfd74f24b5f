"""What a reader makes of each protocol's rarer streams, and the document that it gives of them."""

import pytest

from sessions_app.llm.protocols import protocol_named
from tests.support.model_server import calls, interleaved, say, think
from tests.support.streams import events_of, meaning, read_stream, read_whole, runnable

OSLO = '{"city": "Oslo"}'
ONCE = [("w", {"city": "Oslo"})]


def read(protocol, events):
    reader = read_stream(protocol, events)
    assert meaning(read_whole(protocol, reader.document())) == meaning(reader)
    return reader


def chat(*deltas, finish="tool_calls", **fields):
    chunks = [{"choices": [{"delta": delta, **fields}]} for delta in deltas]
    return read("openai", [*chunks, {"choices": [{"finish_reason": finish}]}])


def message_of(reader):
    return reader.document()["choices"][0]["message"]


def fragment(arguments, name="w", **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


REPEATS = {
    "the stub has no id": [fragment("{}", index=0), fragment(OSLO, index=0, id="x")],
    "no name after the stub": [fragment("{}", index=0, id="x"), fragment(OSLO, None, index=0)],
    "again with no id or index": [fragment(OSLO, index=0, id="x"), fragment(OSLO)],
    "in both forms": [
        fragment(OSLO, index=0, id="x"),
        {"function_call": {"name": "w", "arguments": OSLO}},
    ],
}


@pytest.mark.parametrize("style", REPEATS)
def test_a_call_that_is_repeated_without_its_id_runs_once(style):
    assert runnable(chat(*REPEATS[style])) == ONCE


def test_braces_in_strings_do_not_end_a_call_whose_name_is_on_every_fragment():
    reader = chat(*[fragment(char) for char in r'{"a": "\"}\\", "b": {}}'])
    assert runnable(reader) == [("w", {"a": '"}\\', "b": {}})]


def test_a_refusal_stays_a_refusal_in_the_document():
    reader = chat({"refusal": "I can"}, {"refusal": "not."}, finish="stop")
    assert message_of(reader) == {"role": "assistant", "content": None, "refusal": "I cannot."}


def test_reasoning_in_typed_parts_stays_there_in_the_document():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    reader = chat({"content": [thought], "role": None}, {"content": "Mild."}, finish="stop")
    parts = [thought, {"type": "text", "text": "Mild."}]
    assert message_of(reader) == {"role": "assistant", "content": parts}


def test_lists_that_arrive_in_pieces_and_fields_of_the_choice_are_kept():
    notes = [{"content": "a", "annotations": [{"n": n}]} for n in (1, 2)]
    reader = chat(*notes, finish="stop", logprobs={"content": [{"token": "a"}]}, novel=0)
    [choice] = reader.document()["choices"]
    assert choice["message"]["annotations"] == [{"n": 1}, {"n": 2}]
    assert (choice["logprobs"], choice["novel"]) == ({"content": [{"token": "a"}] * 2}, 0)


def test_a_custom_tools_text_is_its_input():
    opening = {"index": 0, "id": "x", "type": "custom", "custom": {"name": "sh", "input": "{}"}}
    rest = {"index": 0, "custom": {"input": "{ ls; }"}}
    reader = chat({"tool_calls": [opening]}, {"tool_calls": [rest]})
    assert runnable(reader) == [("sh", {"input": "{}{ ls; }"})]


@pytest.mark.parametrize("protocol", ["openai", "responses", "anthropic"])
def test_a_call_of_an_unknown_kind_is_kept_and_never_run(protocol):
    novel = {"type": "teleport", "id": "x", "name": "w", "input": {"to": "Oslo"}}
    if protocol == "openai":
        reader = chat({"tool_calls": [novel]})
        kept = message_of(reader)["tool_calls"]
    else:
        key = "output" if protocol == "responses" else "content"
        reader = read_whole(protocol, {key: [novel]})
        kept = reader.document()[key]
    assert (kept, runnable(reader)) == ([novel], [])
    assert [call.is_known_kind for call in reader.calls] == [False]


def test_broken_arguments_do_not_become_a_runnable_call_in_the_document(protocol):
    reader = read(protocol, events_of(protocol, calls(("w", '{"city": "Os', "x"))))
    assert (len(reader.calls), runnable(reader)) == (1, [])


def test_a_repeat_does_not_move_the_blocks_that_follow_it(protocol):
    stub, real = calls(("w", "{}", "x")), calls(("w", OSLO, "x"))
    other = think("Next."), calls(("v", OSLO, "y"))
    twice, once = interleaved(stub, real, *other), interleaved(real, *other)
    layouts = [read(protocol, events_of(protocol, each)).blocks() for each in (twice, once)]
    assert [block.kind for block in layouts[0]] == [block.kind for block in layouts[1]]


def test_anthropic_blocks_in_the_opening_event_are_read():
    block = {"type": "tool_use", "id": "x", "name": "w", "input": {"city": "Oslo"}}
    opening = {"type": "message_start", "message": {"content": [block], "stop_reason": "tool_use"}}
    assert runnable(read("anthropic", [opening, {"type": "message_stop"}])) == ONCE


def test_anthropic_input_and_signatures_that_come_twice_count_once():
    events = events_of("anthropic", calls(("w", OSLO, "x"), reasoning="Hm."))
    expected = read("anthropic", events).document()
    [signature] = [event for event in events if "signature" in event.get("delta", ())]
    events.insert(events.index(signature), signature)
    [opening] = [event for event in events if "input" in event.get("content_block", ())]
    opening["content_block"]["input"] = {"city": "Oslo"}
    assert read("anthropic", events).document() == expected


def test_an_anthropic_block_that_the_provider_gave_up_is_left_out():
    answer = interleaved(say("Half"), calls(("w", OSLO, "x")), say("Mild."))
    events = events_of("anthropic", answer)
    for stop in [event for event in events if event["type"] == "content_block_stop"][:2]:
        stop["incomplete"] = True
    reader = read("anthropic", events)
    assert (reader.text, reader.calls) == ("Mild.", [])


@pytest.mark.parametrize("stub_is_last", [False, True])
def test_responses_arguments_that_only_one_event_holds_are_used(stub_is_last):
    *start, done, last = events_of("responses", calls(("w", OSLO, "x")))
    stub = done["item"] | {"arguments": "{}"}
    if stub_is_last:
        last["response"]["output"] = [stub]
    else:
        done["item"] = stub
    assert runnable(read("responses", [*start, done, last])) == ONCE


def test_encrypted_reasoning_is_kept_when_the_last_event_leaves_it_out():
    *start, last = events_of("responses", calls(("w", OSLO, "x"), reasoning="Hm."))
    thought, made = last["response"]["output"]
    last["response"]["output"] = [{"type": "reasoning", "summary": []}, made]
    reader = read("responses", [*start[:-1], last])
    assert reader.document()["output"] == [thought, made]


def test_a_responses_call_that_was_never_finished_is_not_run():
    *start, _, last = events_of("responses", calls(("w", OSLO, "x")))
    last["response"]["output"] = []
    reader = read("responses", [*start, last])
    assert ([call.is_complete for call in reader.calls], runnable(reader)) == ([False], [])


def test_the_kind_of_a_responses_event_counts_when_its_status_is_missing():
    refusal = {"type": "response.refusal.delta", "output_index": 0, "delta": "No."}
    ending = {"type": "response.incomplete", "response": {"status": None, "output": None}}
    assert read("responses", [ending]).finish == "length"
    assert read("responses", [refusal, ending]).finish == "refusal"
    reader = protocol_named("responses").reader()
    assert reader.error_in({"type": "response.failed", "response": {}})
