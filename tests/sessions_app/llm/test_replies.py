"""Answer, reasoning and calls are told apart in a model's output."""

import pytest

from sessions_app.llm.replies import propose_call, split_thinking, wrote_call_as_text


@pytest.mark.parametrize(
    ("text", "thought", "answer"),
    [
        ("\n<think>\nHm.\n</think>\n\nYes.", "Hm.", "Yes."),
        ("Hm.</think>Yes.", "Hm.", "Yes."),
        ("<think>Cut o", "Cut o", ""),
        ("<think>One.</think><think>Two.</think>Yes.", "One.\n\nTwo.", "Yes."),
        ("<think></think>Yes.", "", "Yes."),
        ("Qwen writes <think> and </think>.", "", "Qwen writes <think> and </think>."),
        ("It ends at `</think>`.", "", "It ends at `</think>`."),
    ],
)
def test_think_tags_part_reasoning_from_the_answer(text, thought, answer):
    assert split_thinking(text) == (thought, answer)


@pytest.mark.parametrize(
    "raw",
    [
        "[1]",
        "null",
        '"Oslo"',
        "{'city': 'Oslo'}",
        '{"a": 1}{"a": 2}',
        '{"a": NaN}',
        '{"a": 1e999}',
        '{"a": 99999999999999999999999}',
        '{"a": ' + "[" * 60 + "]" * 60 + "}",
        pytest.param("[" * 100_000, id="bottomless"),
    ],
)
def test_arguments_that_are_not_a_storable_object_are_a_problem(raw):
    proposed = propose_call("id", "weather", raw, cut_off=False)
    assert (proposed.arguments, proposed.raw_arguments) == ({}, raw)
    assert proposed.problem


@pytest.mark.parametrize(("raw", "arguments"), [("", {}), ('{"a": "x\ny"}', {"a": "x\ny"})])
def test_no_arguments_and_raw_line_breaks_are_accepted(raw, arguments):
    proposed = propose_call("id", "weather", raw, cut_off=False)
    assert (proposed.arguments, proposed.problem) == (arguments, "")


def test_a_call_without_a_name_is_a_problem():
    assert propose_call("id", "", "{}", cut_off=False).problem == "The call names no tool."


@pytest.mark.parametrize(
    "text",
    [
        'Checking.\n<tool_call>\n{"name": "status", "arguments": {}}\n</tool_call>',
        "<tool_call>status\n<arg_key>id</arg_key>",
        "<function=status></function>",
        '[TOOL_CALLS][{"name": "status"}]',
        '{"name": "status", "parameters": {}}',
        '```json\n{"name": "status", "arguments": {}}\n```',
    ],
)
def test_a_call_written_as_text_is_noticed(text):
    assert wrote_call_as_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "All is well.",
        "The log shows a <tool_call> tag that was never closed.",
        'Qwen writes `<tool_call>{"name": "x"}</tool_call>`.',
        '{"name": "a7", "status": "running"}',
    ],
)
def test_talk_about_calls_is_not_a_call(text):
    assert not wrote_call_as_text(text)
