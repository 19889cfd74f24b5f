import io
import json

import pytest
from django.core.management import CommandError, call_command

from memory_app import store
from memory_app.models import Memory
from memory_app.retrieval.search import search_memories
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import UserMsg
from tests.support.agents import OPERATOR
from tests.support.memories import keep, stored

pytestmark = pytest.mark.usefixtures("db")

GOOD = '{"text": "Café\u2028at four.", "scope": "shared", "kind": null}'


def harness(*arguments):
    output = io.StringIO()
    call_command("memories", *map(str, arguments), stdout=output, stderr=io.StringIO())
    return output.getvalue()


def source_event():
    session = open_session("notes")
    return session, append(session, Draft(UserMsg(text="Tea."), event_id="e1"))


def test_an_export_comes_back_whole_and_only_once(tmp_path, empty_the_database):
    old = keep("Tea is at three.", "user:u1", entities=["tea"], valid_from="2026-01-01")
    new = keep("Tea is at four.", "user:u1", pinned=True, kind="decision")
    store.supersede(old, by=new, actor=OPERATOR)
    store.cite(new, *source_event())
    exported = harness("export")
    assert harness("export", "shared") == ""
    (path := tmp_path / "memories.jsonl").write_text(exported)
    empty_the_database()
    source_event()

    assert harness("import", path) == "Added: 2. Here already: 0.\n"
    assert harness("import", path) == "Added: 0. Here already: 2.\n"

    again = [json.loads(line) for line in harness("export").splitlines()]
    assert [line["history"].pop()["action"] for line in again] == ["imported"] * 2
    assert again == [json.loads(line) for line in exported.splitlines()]
    assert [hit.memory.text for hit in search_memories("tea", ["user:u1"]).hits] == [new.text]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(tmp_path, encoding):
    (path := tmp_path / "m.jsonl").write_bytes(f"\r\n{GOOD}\r\n \r\n{GOOD}".encode(encoding))

    harness("import", path)

    assert stored() == [("Café\u2028at four.", "shared", "active")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "x"', "Line 2 is not JSON"),
        (b'{"text": "x"}', "Line 2: scope: Field required"),
        (b"[]", "Line 2: Expected an object"),
        (b'{"text": "x", "text": "y", "scope": "shared"}', "Line 2: A key is given twice"),
        (b'{"text": "caf\xe9", "scope": "shared"}', "Line 2 is not valid Unicode"),
        pytest.param(b"[" * 100_000, "Line 2", id="deep"),
    ],
)
def test_one_bad_line_refuses_the_file_and_is_named(tmp_path, line, cause):
    (path := tmp_path / "m.jsonl").write_bytes(GOOD.encode() + b"\n" + line)

    with pytest.raises(CommandError, match=cause):
        harness("import", path)

    assert not Memory.objects.exists()
