"""Short sessions share a file of the archive, and a pass leaves alone those that are done."""

import orjson
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from harness_site.redaction.actions import redact
from sessions_app.actions.sessions import open_session
from sessions_app.archiving import archive as archiving
from sessions_app.log.append import append
from sessions_app.log.files.stores import Store
from sessions_app.log.payloads import UserMsg
from sessions_app.log.verify import first_fault
from sessions_app.models import Leftover, Segment
from tests.support.agents import OPERATOR, events
from tests.support.archives import after_first, archive, archive_idle, archived, files, finished


def chats(numbers):
    return [finished(f"s{n}", UserMsg(text=f"Zeppelin {n}"), UserMsg(text="Bye")) for n in numbers]


@pytest.fixture
def short(db, monkeypatch):
    monkeypatch.setattr(archiving, "SHARED_SESSIONS", 3)
    return chats(range(6))


def test_they_share_files_and_read_the_same(short, api):
    before = [events(session) for session in short]

    assert (archive().segments, len(files("archive"))) == (2, 2)
    assert [events(session) for session in short] == before
    assert [first_fault(session) for session in short] == [None] * 6
    assert len(api.get("/search", q="zeppelin")["results"]) == 6
    header, first, *_ = files("archive")[Segment.objects.earliest("pk").name].splitlines()
    assert header == b'{"format":"harness-segment","version":2}'
    assert orjson.loads(first) == {"session": short[0].pk, "seq": 1, "payload": before[0][0].stored}


def test_a_redaction_takes_from_a_shared_file_only_what_it_names(short):
    archive()
    redact([("s0", 1), ("s1", 1), ("s1", 2)], actor=OPERATOR)

    held = b"".join(files("archive").values())
    assert [n for n in range(6) if f"Zeppelin {n}".encode() in held] == [2, 3, 4, 5]
    assert [first_fault(session) for session in short] == [None] * 6

    redact([("s0", 2), ("s2", 1), ("s2", 2)], actor=OPERATOR)
    assert (len(files("archive")), Segment.objects.count()) == (1, 3)


def test_a_session_that_is_taken_up_meanwhile_stays_and_the_others_go(short, monkeypatch):
    after_first(monkeypatch, Store, "write", lambda: append(short[1], UserMsg(text="Back")))
    archive()

    assert [len(archived(session)) for session in short] == [2, 0, 2, 2, 2, 2]
    assert set(files("archive")) == set(Segment.objects.values_list("name", flat=True))
    assert not Leftover.objects.exists()


def test_a_pass_does_no_work_for_sessions_that_are_done_or_young(short):
    def queries(older_than=0):
        with CaptureQueriesContext(connection) as made:
            assert archive(older_than).events == 0
        return len(made)

    archive()
    few = queries()
    chats(range(6, 20))
    assert queries(older_than=3600) == few
    archive()
    assert queries() == few

    append(open_session("s0"), UserMsg(text="Back"))
    assert archive_idle().events == 1
