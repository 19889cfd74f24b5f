"""The thread that looks for stalled transactions."""

import threading

import pytest
from django.db import connection

from sessions_app.work import stalls
from tests.support.faults import fail_once


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL has row locks.")
def test_it_goes_on_after_any_failure(db, monkeypatch, settings):
    settings.HARNESS_LEASE_SECONDS = 0.2
    monkeypatch.setattr(stalls, "winding_down", threading.Event())
    looked = fail_once(monkeypatch, stalls, "end_stalled_transactions")
    thread = threading.Thread(target=stalls.watch_for_stalls)
    thread.start()
    has_looked = looked.wait(30)
    stalls.winding_down.set()
    thread.join()

    assert has_looked
