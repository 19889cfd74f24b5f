"""Answer, reasoning and calls are told apart in a model's output."""

import pytest

from sessions_app.llm.replies import answer_so_far, propose_call, split_thinking, wrote_call_as_text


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
        "<|tool_call_begin|>functions.scan:0",
        "On it.<|tool_calls_section_begin|><|tool_call_begin|>scan:0<|tool_call_argument_begin|>{}",
        "to=functions.scan",
        "<|channel|>commentary to=functions.scan <|constrain|>json<|message|>{}",
        'I will look. to=functions.scan json {"bay": 4}',
        "I will look.\n```tool_code\nprint(default_api.scan(bay=4))\n```\n",
        "```tool_code\nscan()\n```\nIt is running.",
        '{"type": "function", "name": "scan", "parameters": {}}',
        '[{"id": "c", "type": "function", "function": {"name": "scan", "arguments": "{}"}}]',
        '{"type": "tool_use", "id": "t", "name": "scan", "input": {}}',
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
        '{"type": "object", "name": "bay", "parameters": {}}',
        '{"type": "function", "name": "main", "line": 3}',
        '{"type": "function", "function": {"name": "a", "description": "b", "parameters": {}}}',
        "The header says to=functions.scan when a call follows.",
        "Kimi opens each call with <|tool_call_begin|> and its name.",
        "Gemma writes:\n```tool_code\nscan()\n```\nYour parser must read that.",
    ],
)
def test_talk_about_calls_is_not_a_call(text):
    assert not wrote_call_as_text(text)


HARMONY = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>"


@pytest.mark.parametrize(
    "text",
    [
        "<thought>Hm.</thought>Yes.",
        " <thinking>\nHm.\n</thinking>\nYes.",
        "[THINK]Hm.[/THINK]Yes.",
        f"{HARMONY}Yes.",
        f"<|start|>assistant{HARMONY}Yes.<|return|>",
        "analysisHm.assistantfinalYes.",
    ],
)
def test_reasoning_in_other_markup_is_never_shown_as_the_answer_however_it_is_cut(text):
    assert split_thinking(text) == ("Hm.", "Yes.")
    shown = [answer_so_far(text[:end]) for end in range(len(text) + 1)]
    assert set(shown) == {"", "Y", "Ye", "Yes", "Yes."}


@pytest.mark.parametrize(
    "text",
    [
        "analysis of the logs shows nothing.",
        "analysisResult is undefined.",
        "Wrap it in <thinking> and </thinking>.",
        "Close it with </thought>.",
        "[THINKING ALOUD] Yes.",
        "The turn ends with <|end|>",
    ],
)
def test_an_answer_that_only_resembles_reasoning_stays_whole(text):
    assert split_thinking(text) == ("", text)
