"""Erasing payloads from segments and blobs, through crashes, outages and races."""

import pytest

from sessions_app.errors import Conflict
from sessions_app.log import table
from sessions_app.log.append import append
from sessions_app.log.erasure import overwrite, purge
from sessions_app.log.event import Draft
from sessions_app.log.files import blobs, orphans
from sessions_app.log.files.stores import Store, Unreachable
from sessions_app.log.payloads import UserMsg
from sessions_app.log.read import get_event
from sessions_app.log.tombstones import record_of, tombstone
from sessions_app.log.verify import first_fault
from sessions_app.models import Leftover, Segment
from sessions_app.search.indexing import catch_up
from tests.support.agents import Death, events, skip_ahead, work
from tests.support.archives import (
    after_first,
    archive,
    archive_idle,
    archive_unmounted,
    files,
    finished,
)

LEAK = UserMsg(text="The vault opens with swordfish.")
LARGE_LEAK = UserMsg(text="offer " * 8_000 + "swordfish " + "offer " * 8_000)
KEPT = UserMsg(text="Nothing to hide.")

pytestmark = pytest.mark.usefixtures("db")


def erase(session, *seqs):
    tombstones = {seq: tombstone(get_event(session, seq)) for seq in seqs}
    assert overwrite(session, tombstones) == list(seqs)
    append(session, record_of(tombstones, "A leak."))


def leaks():
    stored = files("archive") | files("blobs")
    return [name for name, content in stored.items() if b"swordfish" in content]


def test_an_erased_payload_leaves_its_segment_and_its_archived_blob():
    session = finished("old", KEPT, LEAK, LARGE_LEAK)
    emptied = finished("other", LEAK)
    archive()
    read_before = events(session)[0]

    erase(session, 2, 3)
    erase(emptied, 1)
    purge()

    assert leaks() == []
    assert list(files("archive")) == [Segment.objects.get().name]
    assert read_before.body == KEPT
    assert (first_fault(session), first_fault(emptied)) == (None, None)
    assert overwrite(session, {2: tombstone(get_event(session, 2))}) == []


def test_the_job_finishes_a_purge_that_an_outage_held_up():
    session = finished("old", KEPT, LEAK)
    archive()
    append(session, LARGE_LEAK)
    erase(session, 2, 3)

    with archive_unmounted():
        with pytest.raises(Unreachable):
            purge()
        assert files("blobs") == {}
        work()
    assert leaks()
    skip_ahead(600)
    work()
    assert leaks() == []


@pytest.mark.parametrize("step", ["write", "read", "delete"])
def test_a_purge_that_crashed_is_finished_by_the_next(monkeypatch, step):
    def die():
        raise Death

    session = finished("old", KEPT, LEAK)
    archive()
    erase(session, 2)
    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(orphans.Upload, "__exit__", lambda *details: None)  # As under a kill.
        after_first(patch, Store, step, die)
        purge()

    assert first_fault(session) is None
    purge()
    assert (leaks(), len(files("archive")), Leftover.objects.count()) == ([], 1, 0)


def test_a_payload_erased_while_it_is_being_archived_does_not_stay_in_the_archive(monkeypatch):
    session = finished("old", KEPT, LEAK)
    after_first(monkeypatch, Store, "write", lambda: erase(session, 2))
    archive()
    assert files("archive") == {}  # The redaction's record has made it live again.
    archive_idle()

    assert (leaks(), len(files("archive"))) == ([], 1)
    assert first_fault(session) is None


def test_a_payload_erased_during_a_purge_goes_too(monkeypatch):
    session = finished("old", KEPT, KEPT, LEAK)
    archive()
    erase(session, 1)
    after_first(monkeypatch, Store, "write", lambda: erase(session, 3))
    purge()

    assert leaks() == []
    assert first_fault(session) is None


def test_a_blob_stays_while_any_event_points_to_it():
    one, other = finished("one", LARGE_LEAK), finished("other", LARGE_LEAK)

    erase(one, 1)
    purge()
    assert blobs.whole(get_event(other, 1)).body == LARGE_LEAK
    erase(other, 1)
    purge()
    assert files("blobs") == {}


@pytest.mark.parametrize("removal", ["erased", "erased and purged", "archived"])
def test_an_append_keeps_its_blob_though_the_same_one_is_removed_meanwhile(monkeypatch, removal):
    def remove():
        if removal == "archived":
            archive()
        else:
            erase(first, 1)
        if removal.endswith("purged"):
            purge()

    first, second = finished("first", LARGE_LEAK), finished("second")
    catch_up(first)
    after_first(monkeypatch, blobs, "put", remove)
    append(second, LARGE_LEAK)
    purge()

    assert blobs.whole(get_event(second, 1)).body == LARGE_LEAK
    assert len(files("blobs")) == 1


def test_a_copy_of_an_event_whose_blob_was_erased_is_refused():
    source, target = finished("source", LARGE_LEAK), finished("target")
    event = get_event(source, 1)
    erase(source, 1)

    with pytest.raises(Conflict) as refused:
        append(target, event)
    assert refused.value.code == "redacted_meanwhile"
    assert table.last_seq(target.pk) == 0


def test_sending_an_erased_event_again_brings_nothing_back():
    session = finished("old", Draft(LARGE_LEAK, event_id="leak"))
    erase(session, 1)
    work()

    [again] = append(session, Draft(LARGE_LEAK, event_id="leak"))
    work()
    assert (again.seq, again.redacted, files("blobs")) == (1, True, {})


def test_no_file_is_deleted_under_a_backup(monkeypatch):
    monkeypatch.setattr(orphans, "SECONDS_TO_WAIT_FOR_A_BACKUP", 0)
    erase(finished("old", LARGE_LEAK), 1)

    with orphans.keeping_files(), pytest.raises(Conflict) as refused:
        purge()
    assert refused.value.code == "backup_running"
    assert leaks()
    purge()
    assert leaks() == []
