"""However a stream is cut, repeated or chunked, a call runs once as it was meant, or not at all."""

import json
from dataclasses import replace
from itertools import pairwise
from random import Random

from anthropic.lib.streaming._messages import accumulate_event
from openai import omit
from openai._models import construct_type
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent

from tests.support.model_server import calls, interleaved, say, think
from tests.support.streams import (
    as_bytes,
    events_of,
    meaning,
    read_chunks,
    read_stream,
    read_whole,
    runnable,
    with_blocks,
)

WORDS = ["Oslo", "a — b", "数", "😀", "{}", '"}', "\\", "\n\n", "data: x", "\u2028", "{"]


def any_answer(random):
    def words():
        return " ".join(random.choices(WORDS, k=random.randint(1, 3)))

    def any_call(number):
        arguments = random.choice([{}, {"n": 1}, {"n": number, "of": {"text": words()}}])
        text = json.dumps(arguments, ensure_ascii=random.random() < 0.5)
        return calls((random.choice(["stop", "scan"]), text, f"id_{number}"))

    makers = [any_call, any_call, lambda _: say("So " + words()), lambda _: think(words())]
    parts = [random.choice(makers)(number) for number in range(random.randint(1, 6))]
    return interleaved(*parts, chunk_size=random.choice([1, 2, 5, 16, 1000]))


def meant(answer):
    return [(each.name, json.loads(each.arguments)) for each in answer.calls]


def repeating(random, answer):
    """Open calls early with no arguments, and say them again later, whole or in part."""
    blocks = answer.blocks
    for each in answer.calls:
        for _ in range(random.randint(0, 2)):
            place = blocks.index(("call", each))
            stub = replace(each, arguments=random.choice(["", "{}"]))
            respelt = replace(each, arguments=json.dumps(json.loads(each.arguments), indent=1))
            if random.random() < 0.5:
                blocks.insert(random.randint(0, place), ("call", stub))
            else:
                again = "call", random.choice([each, stub, respelt])
                blocks.insert(random.randint(place + 1, len(blocks)), again)
    return with_blocks(answer, blocks)


def out_of_tokens(random, answer):
    """End in the middle of some block, as at the limit on output."""
    *blocks, (kind, last) = answer.blocks[: random.randint(1, len(answer.blocks))]
    if kind == "call":
        last = replace(last, arguments=last.arguments[: random.randint(0, len(last.arguments))])
    return replace(with_blocks(answer, [*blocks, (kind, last)]), finish="length")


def closing_again(random, protocol, answer, events):
    """Have the end of the stream repeat everything, or nothing, in one of the protocol's ways."""
    if protocol == "responses":
        *start, last = events
        output = events_of(protocol, answer)[-1]["response"]["output"]
        renamed = [
            item | {key: "new_" + item[key] for key in {"id", "call_id"} & {*item}}
            for item in output
        ]
        done = [event for event in start if event["type"] == "response.output_item.done"]
        listed = random.choice([output, renamed, output[-1:], [], None])
        last = last | {"response": last["response"] | {"output": listed}}
        return [*start, *done * random.randint(0, 1), last, last]
    only_calls = with_blocks(answer, [block for block in answer.blocks if block[0] == "call"])
    again = events_of(protocol, replace(only_calls, text="", reasoning="", chunk_size=1000))[1:]
    if protocol == "anthropic":
        return random.choice(
            [events + events, events[:-1] + again, events[:-1] + again[:-2] + events[-1:]]
        )
    return events[:-1] + again


def in_chunks(random, content):
    cuts = sorted(random.choices(range(len(content) + 1), k=random.choice([0, 5, 300])))
    return [content[start:end] for start, end in pairwise([0, *cuts, len(content)])]


def test_each_call_that_was_meant_runs_once_or_not_at_all(protocol):
    for seed in range(250):
        random = Random(seed)
        answer = any_answer(random)
        sent = repeating(random, answer)
        fate = random.choice(["whole", "whole", "length", "refusal", "dropped"])
        if fate == "length":
            sent = out_of_tokens(random, sent)
        elif fate == "refusal":
            sent = replace(sent, finish="refusal")
        events = events_of(protocol, sent)
        if fate != "length" and random.random() < 0.6:
            events = closing_again(random, protocol, replace(answer, finish=sent.finish), events)
        content = as_bytes(events, random.choice(["\n", "\r\n", "\r"]))
        if fate == "dropped":
            content = content[: random.randrange(len(content))]

        reader = read_chunks(protocol, in_chunks(random, content))

        left = meant(answer)
        for ran in runnable(reader):
            assert ran in left, seed
            left.remove(ran)
        if fate == "whole":
            assert (left, reader.text) == ([], answer.text), seed
        if fate == "refusal":
            assert runnable(reader) == [], seed
        if reader.finish:
            assert meaning(read_whole(protocol, reader.document())) == meaning(reader), seed


def by_the_chat_sdk(events):
    state = ChatCompletionStreamState()
    for event in events[:-1]:
        state.handle_chunk(construct_type(type_=ChatCompletionChunk, value=event))
    document = state.current_completion_snapshot.to_dict()
    message = document["choices"][0]["message"]
    for each in message.get("tool_calls") or ():
        del each["index"]  # The SDK leaves it in, though only a chunk has one.
    made = [each["function"] for each in message.get("tool_calls") or ()]
    return document, message["content"], [(c["name"], json.loads(c["arguments"])) for c in made]


def by_the_responses_sdk(events):
    state = ResponseStreamState(input_tools=omit, text_format=omit)
    for event in events:
        handled = state.handle_event(construct_type(type_=ResponseStreamEvent, value=event))
    response = handled[-1].response
    made = [(c.name, json.loads(c.arguments)) for c in response.output if c.type == "function_call"]
    return response.to_dict(warnings=False), response.output_text, made


def by_the_anthropic_sdk(events):
    message, buffers = None, {}
    for event in events:
        message = accumulate_event(event=event, current_snapshot=message, json_bufs=buffers)
    text = "".join(block.text for block in message.content if block.type == "text")
    made = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    return message.to_dict(warnings=False), text, made


SDKS = {
    "openai": by_the_chat_sdk,
    "responses": by_the_responses_sdk,
    "anthropic": by_the_anthropic_sdk,
}


def without_blanks(value):
    """The SDKs add nulls for what a server left out."""
    if isinstance(value, dict):
        return {key: without_blanks(v) for key, v in value.items() if v not in (None, "")}
    return [without_blanks(item) for item in value] if isinstance(value, list) else value


def with_unknown_fields(value):
    """Add a field to the reply, and to each of its blocks and calls."""
    if isinstance(value, list):
        return [with_unknown_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_whole_thing = "id" in value or value.get("type") in ("text", "thinking")
    marked = {key: with_unknown_fields(item) for key, item in value.items()}
    return marked | ({"novel": {"kept": True}} if is_whole_thing else {})


def test_a_well_formed_stream_reads_as_in_the_official_sdk(protocol):
    for seed in range(25):
        random = Random(seed)
        answer = any_answer(random)
        events = with_unknown_fields(events_of(protocol, answer))

        reader = read_chunks(protocol, in_chunks(random, as_bytes(events)))

        document, text, made = SDKS[protocol](json.loads(json.dumps(events)))
        assert (reader.text, runnable(reader)) == (text, made) == (answer.text, meant(answer)), seed
        assert without_blanks(reader.document()) == without_blanks(document), seed


def test_the_document_holds_the_calls_as_a_caller_leaves_them(protocol):
    for seed in range(40):
        random = Random(seed)
        answer = any_answer(random)
        reader = read_stream(protocol, events_of(protocol, repeating(random, answer)))
        if seed % 2:
            reader = read_whole(protocol, reader.document())

        reader.calls = [] if seed % 3 == 0 else reader.calls[seed % 2 :]
        for each in reader.calls[:1]:
            each.arguments = '{"edited": true}'

        document = reader.document()
        assert meaning(read_whole(protocol, document)) == meaning(reader), seed
        if not reader.calls:
            assert not any(
                word in json.dumps(document)
                for word in ("id_", "tool_use", 'tool_calls": [', ': "tool_calls')
            )
