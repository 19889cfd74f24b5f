"""Keeping the index level with the log."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.files.storage import storages
from django.core.management import call_command
from django.db import connection

from sessions_app.log.append import append
from sessions_app.log.payloads import ToolResult, UserMsg
from sessions_app.models import Job
from sessions_app.search import indexing
from sessions_app.search.history import BATCHES_PER_SEARCH, search_history
from sessions_app.search.indexing import catch_up, history_index, read_cursor
from sessions_app.work import jobs


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(indexing, "STEPS_PER_BATCH", 2)


def fill(session, events):
    append(session, *(UserMsg(text=f"walrus item{number}") for number in range(events)))


def indexed(session, term="walrus"):
    return history_index().counts(session.pk, [term]).get(term, 0)


def test_jobs_index_a_long_log_and_an_append_does_not(session):
    fill(session, indexing.BATCHES_PER_JOB + 5)
    assert indexed(session) == 0

    jobs.follow_logs()
    job = Job.objects.get(kind=indexing.JOB)
    jobs.run_job(job.pk)
    assert indexed(session) == indexing.BATCHES_PER_JOB
    jobs.run_job(job.pk)
    assert indexed(session) == session.last_seq
    assert not Job.objects.filter(kind=indexing.JOB).exists()


def test_a_search_indexes_only_a_bounded_remainder(session):
    fill(session, 50)
    assert search_history(session, "item0")
    assert read_cursor(session).seq == BATCHES_PER_SEARCH


def test_indexing_resumes_in_the_middle_of_an_event(session):
    append(session, UserMsg(text="".join(f"walrus part{n}".ljust(1000) for n in range(7))))
    assert not catch_up(session, batches=1)
    assert read_cursor(session) == (0, 2, 2)
    assert catch_up(session)
    assert [indexed(session, f"part{n}") for n in range(7)] == [1] * 7


def test_a_lost_blob_leaves_its_excerpt_and_later_events_findable(session, caplog):
    [event] = append(session, ToolResult(call_id="1", text="walrus " + "lost " * 5000))
    digest = event.blob["sha256"]
    storages["blobs"].delete(f"{digest[:2]}/{digest}")
    fill(session, 1)
    assert catch_up(session)
    assert {event.seq for event in search_history(session, "walrus")} == {1, 2}
    assert "only an excerpt" in caplog.text


def test_workers_that_race_index_each_passage_once(session):
    fill(session, 30)

    def work(_):
        try:
            return catch_up(session)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
    assert indexed(session) == read_cursor(session).passages == 30


def test_reindex_rebuilds_a_lost_index_from_the_log(session, capsys):
    fill(session, 50)
    while not catch_up(session):
        pass
    before = search_history(session, "walrus item7")
    history_index().drop()

    call_command("reindex")
    assert "Events: 50" in capsys.readouterr().out
    assert indexed(session) == 50
    assert search_history(session, "walrus item7") == before
