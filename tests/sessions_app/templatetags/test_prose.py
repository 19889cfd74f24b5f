import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.templatetags.prose import markdown

HEADING = "|a" * 20 + "|\n" + "|-" * 20 + "|\n"


@pytest.mark.parametrize("text", [HEADING + "|\n" * 3_000, "-\n" * 3_000 + "<b>"])
def test_markdown_that_would_cost_far_more_than_prose_is_shown_as_text(text):
    html = markdown(text)

    assert html.startswith("<pre>") and "<b>" not in html and len(html) < 1.1 * len(text)


@given(st.text(st.sampled_from(f"{string.punctuation}aaaé1   \t\n\xa0\0"), max_size=8))
def test_a_plain_paragraph_is_drawn_as_the_parser_would_draw_it(rest):
    # A blank line before it means nothing in Markdown, but takes the text to the parser.
    assert markdown(f"A{rest}") == markdown(f"\nA{rest}")


def test_an_ordinary_table_is_drawn():
    assert markdown(HEADING + ("| some words " * 20 + "|\n") * 100).count("<td>") == 2_000


def test_a_reference_is_a_link_unless_its_uses_would_multiply_the_page():
    assert markdown("[a]: https://example.com/\n\n[a] [a]").count("<a href") == 2
    text = f"[a]: https://example.com/{'a' * 9000}\n\n{'[a] ' * 2500}"
    assert len(markdown(text)) < 1.1 * len(text)
