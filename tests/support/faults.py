"""Failures that no code expects, for the loops that must outlive them."""

import threading


def fail_once(monkeypatch, owner, name):
    """Make a function raise at its first call. Return an event that its second call sets."""
    function, failed, called_again = getattr(owner, name), threading.Event(), threading.Event()

    def failing(*arguments, **options):
        if not failed.is_set():
            failed.set()
            raise RuntimeError("Nobody foresaw this.")
        called_again.set()
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)
    return called_again
