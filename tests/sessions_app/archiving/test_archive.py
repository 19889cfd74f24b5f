"""Moving payloads to the archive, and reading across the boundary."""

import itertools
from types import SimpleNamespace

import orjson
import pytest
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import IntegrityError

from sessions_app.actions.sessions import fork_session
from sessions_app.actions.state import replace_state
from sessions_app.archiving import archive as archiving
from sessions_app.archiving.schedule import schedule_archiving
from sessions_app.context.derive import derive_messages
from sessions_app.errors import Conflict
from sessions_app.log.append import append
from sessions_app.log.audit import audit_log
from sessions_app.log.event import Draft
from sessions_app.log.files import blobs, stores
from sessions_app.log.files.folder import DurableFolder
from sessions_app.log.files.stores import Store, Unreachable
from sessions_app.log.payloads import UserMsg
from sessions_app.log.read import rows_of
from sessions_app.log.verify import first_fault
from sessions_app.models import Job, Leftover, Segment
from sessions_app.search.indexing import catch_up, drop_index
from tests.support import logs
from tests.support.agents import OPERATOR, Death, events, skip_ahead, work
from tests.support.archives import (
    after_first,
    archive,
    archive_unmounted,
    archived,
    files,
    finished,
    never_reading_the_archive,
)
from tests.support.pages import markup, pieces, signed_in, words
from tests.support.transfers import exported

LARGE = "offer " * 15_000


@pytest.fixture
def old(db, monkeypatch):
    """Three segments' worth, and a blob."""
    monkeypatch.setattr(archiving, "SEGMENT_EVENTS", 4)
    notes = [Draft(UserMsg(text=f"Note {n} \0 é\n🙂"), event_id=f"note-{n}") for n in range(9)]
    return finished("old", *notes, UserMsg(text=f"{LARGE} zeppelin"))


def test_everything_reads_the_same_after_archiving(old, api):
    admin = signed_in("admin")

    def readings():
        return (
            events(old),
            api.get("/sessions/old/events"),
            api.get("/sessions/old/context", at=6),
            api.get("/sessions/old/search", q="zeppelin")["events"][0],
            [exported(api, "old", format=each) for each in ("events", "openai", "markdown")],
            pieces(markup(admin.get("/sessions/old/"))),
            admin.get("/sessions/old/events/10/text.txt").getvalue(),
        )

    before = readings()
    moved = archive()

    assert (moved.events, moved.segments, moved.blobs) == (10, 3, 1)
    assert archived(old) == list(range(1, 11))
    assert files("blobs") == {}
    assert readings() == before
    drop_index()
    catch_up(old)
    assert readings() == before
    assert first_fault(old) is None
    assert archive() == archiving.Moved()
    assert archived(audit_log()) == []
    actions = [event.payload["action"] for event in events(audit_log())]
    assert [a for a in actions if "archive" in a] == ["archive.started", "archive.finished"]


def test_a_segment_is_gzipped_json_lines(old):
    archive()
    header, first, *_ = files("archive")[Segment.objects.earliest("pk").name].splitlines()

    assert header == b'{"format":"harness-segment","version":1}'
    assert orjson.loads(first) == {"seq": 1, "payload": events(old)[0].stored}


def test_a_fork_of_archived_events_needs_the_archive_no_more(old, monkeypatch):
    archive()
    fork = fork_session(old, 10, actor=OPERATOR)

    with never_reading_the_archive(monkeypatch):
        copies = [blobs.whole(event).payload for event in events(fork)[:10]]
    assert copies == [blobs.whole(event).payload for event in events(old)]
    assert first_fault(fork) is None


def test_an_archived_id_is_still_known_even_in_an_outage(old):
    archive()
    with archive_unmounted():
        [again] = append(old, Draft(UserMsg(text="Note 0 \0 é\n🙂"), event_id="note-0"))
    assert (again.seq, old.last_seq) == (1, 10)
    with pytest.raises(Conflict):
        append(old, Draft(UserMsg(text="Other"), event_id="note-0"))


def test_what_is_recent_or_in_a_live_context_stays(session, monkeypatch):
    append(session, logs.instructions(max_tokens=2_000))
    for number in range(30):
        append(session, UserMsg(text=logs.prose(1_000, number)))
        if number < 3:
            replace_state(session, {"number": number}, actor=OPERATOR)
    context = derive_messages(session)

    assert archive(older_than=3_600).events == 0
    assert archive().events > 15
    assert [seq for seq in (1, 3, 5, 7) if seq in archived(session)] == [3, 5]
    with never_reading_the_archive(monkeypatch):
        assert derive_messages(session) == context


def test_an_outage_is_named_everywhere_and_is_not_taken_for_tampering(old, api, capsys):
    archive()
    admin, cause = signed_in("admin"), "The archive cannot be reached: its folder is not there."
    finished("newer", UserMsg(text="Hello"))

    with archive_unmounted():
        assert "old" in words(markup(admin.get("/")))
        page = admin.get("/sessions/old/")
        assert (page.status_code, cause in page.content.decode()) == (503, True)
        for path in ("/sessions/old/events", "/export"):
            assert api.get(path, expect=503) == {"detail": cause, "code": "store_unreachable"}
        with pytest.raises(CommandError, match="nothing is lost"):
            call_command("archive", older_than="0")
        with pytest.raises(CommandError) as refusal:
            call_command("verify")
        assert not (settings.HARNESS_HOME / "archive").exists()

    assert "does not verify" not in str(refusal.value)
    assert cause in "".join(capsys.readouterr())
    assert archive().events == 1


def test_a_store_that_was_slow_to_fail_is_left_alone_for_a_while(db, monkeypatch):
    def hang(storage, name):
        clock.append(clock[-1] + 8)
        raise TimeoutError("timed out")

    clock, store = [0], Store("blobs", "Blob storage")
    monkeypatch.setattr(stores, "time", SimpleNamespace(monotonic=lambda: clock[-1]))
    with monkeypatch.context() as patch:
        patch.setattr(DurableFolder, "exists", hang)
        for _ in range(3):
            with pytest.raises(Unreachable, match="Blob storage cannot be reached: timed out"):
                store.exists("any")

    assert clock == [0, 8]
    clock.append(8 + stores.REST_SECONDS)
    assert not store.exists("any")


def test_verify_names_an_altered_or_missing_segment(old):
    archive()
    _, second, third = (
        settings.HARNESS_HOME / "archive" / each.name for each in Segment.objects.order_by("pk")
    )

    third.unlink()
    assert (fault := first_fault(old)).seq == 9 and "is missing from the archive" in fault.problem
    second.write_bytes(second.read_bytes()[:-1])
    assert (fault := first_fault(old)).seq == 5 and "has been altered" in fault.problem


def test_a_payload_stays_unless_its_segment_reads_back(old, monkeypatch):
    write = Store.write
    monkeypatch.setattr(Store, "write", lambda store, name, data: write(store, name, data[:-1]))

    with pytest.raises(CommandError, match="could not be archived"):
        call_command("archive", older_than="0")
    assert (archived(old), files("archive")) == ([], {})


@pytest.mark.parametrize("step", ["write", "read", "delete"])
def test_a_crash_after_any_step_loses_nothing_and_strands_no_file(old, monkeypatch, step):
    before, real = [blobs.whole(event) for event in events(old)], getattr(Store, step)
    catch_up(old)

    for fatal in itertools.count(1):
        calls = itertools.count(1)

        def dying(*arguments, fatal=fatal, calls=calls):
            result = real(*arguments)
            if next(calls) == fatal:
                raise Death
            return result

        with monkeypatch.context() as patch:
            patch.setattr(Store, step, dying)
            patch.setattr(archiving.Upload, "__exit__", lambda *details: None)  # As under a kill.
            try:
                archive()
                break
            except Death:
                pass
        assert [blobs.whole(event) for event in events(old)] == before

    assert fatal > 1
    assert (len(archived(old)), len(files("archive")), files("blobs")) == (10, 4, {})
    assert first_fault(old) is None


@pytest.mark.parametrize("step", ["write", "read"])
def test_two_archivers_at_once_archive_each_event_once(old, monkeypatch, step):
    catch_up(old)
    after_first(monkeypatch, Store, step, archive)
    archive()

    assert (len(archived(old)), len(files("archive")), Leftover.objects.count()) == (10, 4, 0)
    assert first_fault(old) is None


def test_the_database_allows_no_other_change(old):
    other = finished("other", UserMsg(text="Hello"))
    archive()
    append(old, UserMsg(text="New"))
    cold, hot = rows_of(old).filter(seq=1), rows_of(old).filter(seq=11)
    erasing = {"payload": '{"$redacted":true}', "salt": b"", "segment": None}

    for row, change in (
        (hot, {"payload": None}),
        (hot, {"payload": None, "segment": Segment.objects.get(session=other)}),
        (hot, {"payload": None, "segment": cold.get().segment}),
        (hot, erasing | {"payload": '{"text":"Forged"}'}),
        (hot, erasing | {"salt": b"salt"}),
        (hot, erasing | {"digest": b"other"}),
        (hot, erasing | {"run_id": "other"}),
        (cold, {"payload": "{}", "segment": None}),
        (cold, {"segment": None}),
    ):
        with pytest.raises(IntegrityError, match="append-only"):
            row.update(**change)
    assert cold.update(**erasing) == 1
    with pytest.raises(IntegrityError, match="append-only"):
        cold.update(**erasing)


def test_the_schedule_archives_daily_at_the_set_age(old, settings):
    def a_day_passes():
        schedule_archiving()
        skip_ahead(86_400)
        work()

    a_day_passes()
    assert archived(old) == []
    settings.HARNESS_ARCHIVE_AFTER, settings.HARNESS_ARCHIVE_DAILY = 0, False
    a_day_passes()
    assert archived(old) == []
    settings.HARNESS_ARCHIVE_DAILY = True
    a_day_passes()
    assert (len(archived(old)), Job.objects.count()) == (10, 0)


def test_the_command_reports_what_it_moved_and_refuses_a_bad_age(old, capsys):
    for age in ("soon", "30", "999999w"):
        with pytest.raises(CommandError, match="--older-than: Expected"):
            call_command("archive", older_than=age)
    call_command("archive")
    call_command("archive", older_than="0s", shrink=True)

    nothing, something = capsys.readouterr().out.splitlines()
    assert nothing.startswith("Nothing to archive")
    assert something.startswith("Archived 10 events in 3 segments, and 1 blobs")
