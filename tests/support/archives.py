"""Archiving in this process, a look at what the stores hold, and outages of the archive."""

import gzip
from contextlib import contextmanager
from unittest.mock import patch

from django.conf import settings

from sessions_app.actions.sessions import open_session
from sessions_app.archiving import keeping
from sessions_app.archiving.archive import Archiver
from sessions_app.log.append import append
from sessions_app.log.files import segments
from sessions_app.log.files.stores import Store
from sessions_app.log.read import rows_of


def archive(older_than=0):
    def fail(problem):
        raise AssertionError(problem)

    return Archiver(older_than, actor="user:owner", report=fail).run()


def archive_idle():
    """Archive as if nothing had been written for a long time."""
    with patch.object(keeping, "LEAST_IDLE_NANOSECONDS", 0):
        return archive()


def finished(name, *payloads):
    """A session that no one will add to, so that all of it may be archived."""
    session = open_session(name)
    append(session, *payloads, origin="imported")
    return session


def archived(session):
    return list(rows_of(session).archived().order_by("seq").values_list("seq", flat=True))


def files(store):
    """The name and the plain content of each file."""
    folder = settings.HARNESS_HOME / store
    found = {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file()
    }
    return {
        name: gzip.decompress(content) if name.endswith(".gz") else content
        for name, content in found.items()
    }


@contextmanager
def archive_unmounted():
    folder = settings.HARNESS_HOME / "archive"
    away = folder.rename(folder.with_name("unmounted"))
    segments.load.cache_clear()
    try:
        yield
    finally:
        away.rename(folder)


@contextmanager
def never_reading_the_archive(monkeypatch):
    """Stricter than an outage, which a caller might survive after waiting for it."""
    real, reads = Store.read, []

    def read(store, name):
        if store.alias == "archive":
            reads.append(name)
        return real(store, name)

    segments.load.cache_clear()
    with monkeypatch.context() as patching:
        patching.setattr(Store, "read", read)
        yield
    assert reads == []


def after_first(monkeypatch, owner, method, action):
    """Run `action` just after the next call of a method, as another process might."""
    real = getattr(owner, method)

    def once(*arguments, **options):
        monkeypatch.setattr(owner, method, real)
        result = real(*arguments, **options)
        action()
        return result

    monkeypatch.setattr(owner, method, once)
