import io
import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.log.files.scratch import Scratch, Spool
from sessions_app.transfer import json_file
from sessions_app.transfer.json_file import Broken, read_values


def plain(value):
    if isinstance(value, Spool):
        return [item for _, item in value]
    return {key: plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def read(content):
    with closing(Scratch()) as scratch:
        return [
            (found.line, str(found) if isinstance(found, Broken) else plain(found.value))
            for found in read_values(io.BytesIO(content).read, scratch)
        ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.lists(VALUES), VALUES, st.sampled_from([None, 2]), st.integers(4, 9))
def test_a_value_reads_the_same_wherever_the_buffer_ends(items, other, indent, chunk):
    document = {"other": other, "messages": items}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_file, "CHUNK", chunk)
        assert read(json.dumps(document, indent=indent).encode()) == [(1, document)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_are_read_and_numbered_however_they_are_saved(encoding, newline):
    text = '\n["é\u2028🥞"]\n  \n{"a": 1}'.replace("\n", newline)

    assert read(text.encode(encoding)) == [(2, ["é\u2028🥞"]), (4, {"a": 1})]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a": "cut', "unterminated string"),
        (b'{"a": [1,', "expecting value"),
        (b"[1] [2]", "more after the end"),
        (b'["caf\xe9"]', "not UTF-8"),
        (b"[" * 5000 + b"]" * 5000, "nested too deeply"),
        (b"[" + b"9" * 5000 + b"]", "too many digits"),
    ],
    ids=range(6),
)
def test_a_broken_first_line_is_named_and_the_others_are_read(line, cause):
    [(number, said), *rest] = read(line + b"\n[2]\n[3]\n")

    assert (number, cause in said, rest) == (1, True, [(2, [2]), (3, [3])])


def test_a_document_stops_at_its_fault_and_says_so():
    [(line, said)] = read(b'[\n  {"a": 1},\n  {"a":\n   oops},\n  {"a": 3}\n]')

    assert (line, "The rest of the file was not read" in said) == (4, True)


def test_pretty_documents_may_follow_one_another():
    assert read(b'{\n "a": 1\n}\n{\n "a": 2\n}\n') == [(1, {"a": 1}), (4, {"a": 2})]


def test_a_value_past_the_limit_costs_only_its_line(monkeypatch):
    monkeypatch.setattr(json_file, "CHUNK", 16)
    monkeypatch.setattr(json_file, "MAX_VALUE_CHARS", 100)

    [(_, said), rest] = read(b'["' + b"x" * 1000 + b'"]\n[2]')

    assert ("at most 100 characters" in said, rest) == (True, (2, [2]))
