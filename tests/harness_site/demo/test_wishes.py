"""The phrasings that the stand-in understands, and those that it must not mistake for them."""

import pytest

from harness_site.demo.install import shipped_definition
from harness_site.demo.stand_in.wishes import Wishes, heed, is_understood

EVERYTHING = Wishes(cap=6, banned=frozenset({"H100"}), kept=frozenset({"i-104"}), frozen=True)


@pytest.mark.parametrize(
    "text",
    [
        "never run more than 6 instances",
        "“Never run more than six instances.”",
        "Please don’t go above 6 machines!",
        "no more than 6",
        "do not exceed 6 GPU instances at a time",
        "at most six GPUs",
        "Keep it under 7 instances",
        "cap the fleet at 6",
        "limit the number of instances to 6",
        "max 6 instances",
        "6 instances max",
        "Could you run only 6 instances?",
        "Money is tight. Scale down to half a dozen nodes",
        "Never run more than 6 instances, because of the cost",
        "at most 9 instances. Actually, at most 6 instances",
    ],
)
def test_a_limit_can_be_put_in_many_ways(text):
    assert heed(Wishes(), text) == Wishes(cap=6)


def test_a_number_can_take_two_words():
    assert heed(Wishes(), "at most twenty-five instances").cap == 25


@pytest.mark.parametrize(
    "text",
    [
        "never run fewer than 6 instances",
        "run more than 6 instances",
        "run at least 6 instances",
        "never stop more than 2 instances",
        "never launch more than 2 instances at once",
        "never spend more than 6 dollars",
        "never pay more than $6",
        "don't go above 90%",
        "never run more than 2 H100s",
        "never stop an H100",
        "don't launch anything but H100",
        "why not more than 6 instances?",
        "don't lift the limit",
        "",
    ],
)
def test_what_only_looks_like_a_known_phrasing_is_not_understood(text):
    assert not is_understood(text)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("lift the limit", 3),
        ("you may launch H100 again", 3),
        ("you can stop i-104", 3),
        ("carry on", 3),
        ("lift the limits", 0),
    ],
)
def test_each_wish_can_be_taken_back(text, left):
    assert len(heed(EVERYTHING, text).phrases()) == left


def test_wishes_read_back_from_their_own_words():
    assert heed(Wishes(), "; ".join(EVERYTHING.phrases()) + ".") == EVERYTHING


def test_the_shipped_instructions_hold_no_wish():
    assert not is_understood(shipped_definition().instructions)
