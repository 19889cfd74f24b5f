"""Work whose cost someone else decides ends at a limit, and takes nothing else down."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents_app.definition.arguments import mistake_in
from agents_app.expressions import Unevaluable, evaluate
from sessions_app import patterns
from sessions_app.messages import ToolSpec
from sessions_app.sandbox import MAX_BYTES, MAX_HELPERS, TooCostly, limited

SENTENCE = "The quick brown fox jumps over the lazy dog and runs far away from it."


def test_a_result_or_an_error_comes_back_and_no_secret_goes_in(monkeypatch):
    assert limited(math.gcd, 12, 18) == 6
    assert limited(os.getenv, "HARNESS_HOME") is None
    with pytest.raises(ValueError, match="domain"):
        limited(math.sqrt, -1)


def test_work_past_a_limit_is_stopped_and_the_next_is_done():
    assert limited(math.factorial, 3) == 6
    with pytest.raises(TooCostly, match=r"over 0\.05 s"):
        limited(math.factorial, 10**8, seconds=0.05)
    with pytest.raises(TooCostly, match="memory"):
        limited(bytearray, MAX_BYTES)

    assert limited(math.factorial, 4) == 24


@pytest.mark.parametrize(
    ("pattern", "text", "fits"),
    [
        ("^([a-zA-Z0-9]+ ?)*$", SENTENCE, False),
        ("^(a|aa)+$", "a" * 200 + "!", False),
        (r"^\p{L}+$", "Åse", True),
        (r"^\p{L}+$", "R2D2", False),
        (r"^\w+$", "Åse", True),
        (r"^(?!admin)\w{,9}$", "admin", False),
        ("(?<odd", "anything", True),
    ],
)
def test_a_schemas_pattern_is_checked_without_backtracking_for_ever(pattern, text, fits):
    schema = {"type": "object", "properties": {"name": {"type": "string", "pattern": pattern}}}

    mistake = mistake_in(ToolSpec(name="greet", parameters=schema), {"name": text})

    assert mistake is None if fits else "does not match" in mistake


def test_a_pattern_that_must_backtrack_is_given_up_on(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.01)

    with pytest.raises(TimeoutError):
        patterns.search("^(?=a)(a|aa)+$", "a" * 200 + "!")


@pytest.mark.parametrize("count", [3, 6_000])
def test_a_filter_or_map_of_a_long_list_is_within_the_limit_and_means_the_same(count):
    instances = [{"id": n, "state": "running", "tags": ["a", "b"]} for n in range(count)]
    running = "observation.instances.filter(i, i.state == 'running' && i.id != 1)"

    def value(source):
        return evaluate(source, {"observation": {"instances": instances}})

    assert value(f"size({running})") == count - 1
    assert value(f"{running}.map(i, [i.id, size(i.tags.filter(t, t == ','))])[1]") == [2, 0]
    with pytest.raises(Unevaluable):
        value("observation.instances.filter(i, i.missing)")


def test_one_slow_source_leaves_helpers_to_the_others(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(MAX_HELPERS + 1) as threads:
        waiting = [threads.submit(limited, os.open, pipe, os.O_RDONLY) for _ in range(MAX_HELPERS)]
        try:
            assert threads.submit(limited, math.sqrt, 9).result(30) == 3
        finally:
            writer = os.open(pipe, os.O_RDWR)
    os.close(writer)
    assert all(each.result() for each in waiting)
