import pytest

from sessions_app.context.summary_form import flaw_in


@pytest.mark.parametrize(
    "text",
    [
        "- Bay 4 is full.",
        "* Bay 4 is full.\n* Bay 5 is free.",
        "•Bay 4 is full.\n•Bay 5 is free.",
        "1. Bay 4 is full.\n2) Bay 5 is free.",
        "Here is the summary of the whole conversation so far:\n\n- Bay 4 is full.",
        "**Summary**\n- Bay 4\n  is full of crates that nobody has claimed.\n- Bay 5 is free.",
        "- Отсек 4 заполнен.\n- Отсек 5 свободен.",
        "1、四号仓已满。\n2、五号仓空闲。",
        "- I cannot help with refunds, as the operator forbade it.\n- Bay 5 is free.",
        '- The agent wrote <tool_call>{"name": "scan"} as text.\n- Bay 5 is free.',
    ],
)
def test_bullets_pass_however_a_small_model_writes_them(text):
    assert flaw_in(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "Done.",
        "- Done.",
        "---",
        "Sorry, I can't help with that.",
        "- I’m sorry, but that is not possible.",
        "I can't help with that. I could instead:\n- Explain why.\n- Talk about something else.",
        "Извините, я не могу с этим помочь.",
        "3.5 tonnes are in bay 4.",
        '{"name": "scan", "arguments": {}}',
        '- I will scan bay 4 now, and then report on it.\n<tool_call>{"name": "scan"}',
    ],
)
def test_anything_else_has_a_flaw(text):
    assert flaw_in(text)


def test_one_short_bullet_cannot_replace_a_long_summary():
    assert flaw_in("- Готово.", previous="- Отсек 4 заполнен.\n" * 5)
