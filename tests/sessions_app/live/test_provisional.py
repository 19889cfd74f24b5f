"""Unfinished replies that another process is writing."""

from types import SimpleNamespace

from sessions_app.live import provisional


def test_a_repeat_is_no_change_and_an_ending_clears_the_reply():
    provisional.hear({-1: "So far"})
    first = provisional.unfinished(-1)
    provisional.hear({-1: "So far"})
    assert provisional.unfinished(-1) is first and first.text == "So far"
    provisional.hear({-1: ""})
    assert provisional.unfinished(-1) is None


def test_the_reply_of_a_worker_that_died_goes_away(monkeypatch):
    provisional.hear({-2: "So far"})
    later = provisional.time.monotonic() + provisional.SILENCE_SECONDS
    monkeypatch.setattr(provisional, "time", SimpleNamespace(monotonic=lambda: later))
    assert provisional.unfinished(-2) is None
