"""Token estimates, their ceiling, and clipping."""

import base64
import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.log.token_count import MOST_CHARS_PER_TOKEN, ceiling, clip, clip_tokens, estimate

NOTE = "\n[clipped]\n"
NOISE = random.Random(1).randbytes(600)
TEXTS = {
    "prose": "The night shift found that one of the pumps had stopped, so they moved the load to "
    "the spare and wrote a note for the morning. Nobody was paged, and no orders were late. " * 5,
    "json": json.dumps(
        [{"host": f"web-{n}", "status": "healthy", "latency_ms": n * 37} for n in range(20)]
    ),
    "base64": base64.b64encode(NOISE).decode(),
    "hex": NOISE.hex(),
    "letters": "".join(string.ascii_lowercase[byte % 26] for byte in NOISE),
    "chinese": "夜班发现一台水泵停了，于是把负载切换到备用泵，并给早班留了一张便条。" * 10,
}
# Counted with the tokenizers of Qwen, Llama 3, SmolLM2 and GPT-2, in that order.
COUNTS = {
    "prose": (196, 196, 196, 196),
    "json": (487, 441, 507, 447),
    "base64": (589, 565, 630, 606),
    "hex": (1054, 691, 1073, 736),
    "letters": (318, 318, 353, 348),
    "chinese": (250, 320, 630, 760),
}


def ceiling_of(text):
    return ceiling(text, estimate(text))


def test_empty_text_has_no_tokens():
    assert estimate("") == ceiling("", 0) == 0


@pytest.mark.parametrize("kind", ["prose", "json", "hex", "chinese"])
def test_the_estimate_is_near_a_modern_tokenizers_count(kind):
    assert estimate(TEXTS[kind]) == pytest.approx(COUNTS[kind][0], rel=0.15)


@pytest.mark.parametrize("kind", TEXTS)
def test_no_tokenizer_exceeds_the_ceiling(kind):
    assert ceiling_of(TEXTS[kind]) >= max(COUNTS[kind])


@pytest.mark.parametrize("kind", ["prose", "json"])
def test_25000_tokens_of_ordinary_text_stay_under_a_ceiling_of_30000(kind):
    text = TEXTS[kind] * (25_000 // estimate(TEXTS[kind]) + 1)
    assert 25_000 < ceiling_of(text) < 30_000


@pytest.mark.parametrize("kind", ["base64", "hex", "letters", "chinese"])
def test_dense_text_counts_a_token_a_byte_even_among_prose(kind):
    mixed = f"{TEXTS['prose']}{TEXTS[kind]} {TEXTS['prose']}"
    assert ceiling_of(mixed) >= len(TEXTS[kind].encode()) + 2 * estimate(TEXTS["prose"])


def test_no_repeated_pair_of_characters_is_cheaper_than_clipping_assumes():
    for first in string.printable:
        for second in "eatqZ0 \n.-":
            assert estimate((first + second) * 100) * MOST_CHARS_PER_TOKEN >= 200


@given(st.text(st.characters(), min_size=1))
def test_the_ceiling_lies_between_the_estimate_and_the_length_in_bytes(text):
    assert 1 <= estimate(text) <= ceiling_of(text) <= len(text.encode(errors="surrogatepass"))


def test_clipping_keeps_the_head_and_the_tail():
    assert clip(string.ascii_lowercase, 12, "...") == "abcdef...xyz"


@given(st.text(), st.integers(-2, 40), st.text(max_size=12))
def test_clipping_never_exceeds_its_size_and_leaves_what_fits(text, chars, note):
    clipped = clip(text, chars, note)
    assert clipped == text if len(text) <= chars else len(clipped) == max(chars, 0)


@pytest.mark.parametrize("kind", TEXTS)
def test_clipping_to_tokens_uses_nearly_all_of_the_room(kind):
    text = TEXTS[kind] * 2000
    clipped = clip_tokens(text, 2000, NOTE)
    head, tail = clipped.split(NOTE)
    assert text.startswith(head) and text.endswith(tail)
    assert 1950 <= ceiling_of(clipped) <= 2000


@given(st.text(max_size=300) | st.text("ae 1\n", max_size=300), st.integers(0, 120))
def test_clipping_to_tokens_holds_any_limit_and_leaves_what_fits(text, tokens):
    clipped = clip_tokens(text, tokens, NOTE)
    assert ceiling_of(clipped) <= tokens
    assert clipped == text or ceiling_of(text) > tokens


def test_the_dearest_text_is_counted_in_full_however_long():
    assert estimate("1 " * 50_000) == 5 * estimate("1 " * 10_000) == 97_500
