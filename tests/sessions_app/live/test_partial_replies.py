"""Unfinished replies that another process is writing."""

from types import SimpleNamespace

from sessions_app.live import partial_replies


def test_a_repeat_is_no_change_and_an_ending_clears_the_reply():
    partial_replies.hear({-1: "So far"})
    first = partial_replies.unfinished(-1)
    partial_replies.hear({-1: "So far"})
    assert partial_replies.unfinished(-1) is first and first.text == "So far"
    partial_replies.hear({-1: ""})
    assert partial_replies.unfinished(-1) is None


def test_the_reply_of_a_worker_that_died_goes_away(monkeypatch):
    partial_replies.hear({-2: "So far"})
    later = partial_replies.time.monotonic() + partial_replies.SILENCE_SECONDS
    monkeypatch.setattr(partial_replies, "time", SimpleNamespace(monotonic=lambda: later))
    assert partial_replies.unfinished(-2) is None
