"""The two stores of files. Whichever Django storage is behind each, it fails in the same words."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, Storage, storages

from sessions_app.errors import Unavailable
from sessions_app.masking.mask import mask_text
from sessions_app.models import Blob, Segment

SLOW_FAILURE_SECONDS = 3
REST_SECONDS = 15
"""A store that was slow to fail is not asked again for this long, so time-outs do not add up."""


class Unreadable(Unavailable):
    """A file cannot be read from its store."""

    code = "file_unreadable"


class Unreachable(Unreadable):
    """The store does not answer, or refuses us. That says nothing about what it holds."""

    code = "store_unreachable"


class Damaged(Unreadable):
    """The store answers, and a file is missing or is not what was written."""

    code = "file_damaged"


class Store:
    def __init__(self, alias: str, title: str) -> None:
        self.alias = alias
        self.title = title
        self._last_failure = ""
        self._resting_until = 0.0

    @property
    def folder(self) -> Path | None:
        """The store's folder, if it is on this machine."""
        storage = storages[self.alias]
        return Path(storage.location) if isinstance(storage, FileSystemStorage) else None

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        with self._reaching() as storage:
            try:
                with storage.open(name) as file:
                    content: bytes = file.read()
            except FileNotFoundError:
                _require_bucket(storage, name)
                return None
        return content

    def exists(self, name: str) -> bool:
        with self._reaching() as storage:
            return storage.exists(name)

    def write(self, name: str, content: bytes) -> None:
        """Save a file. A name stands for its content, so one that is there already may stay."""
        with self._reaching("written to") as storage:
            _save(storage, name, content)

    def restore(self, name: str, content: bytes) -> None:
        """Write without asking the database, which may be missing or corrupt."""
        with self._failing("written to"):
            _save(storages[self.alias], name, content)

    def delete(self, name: str) -> None:
        with self._reaching() as storage:
            storage.delete(name)
            _require_bucket(storage, name)

    @contextmanager
    def _reaching(self, verb: str = "reached") -> Iterator[Storage]:
        with self._failing(verb):
            is_absent = self is ARCHIVE and self.folder is not None and not self.folder.is_dir()
        # A folder that was filled and has gone must be neither made anew nor taken for empty.
        if is_absent and (Segment.objects.exists() or Blob.objects.exclude(archived_as="")[:1]):
            raise Unreachable(f"{self.title} cannot be {verb}: its folder is not there.")
        with self._failing(verb):
            yield storages[self.alias]

    @contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        started = time.monotonic()
        if started < self._resting_until:
            raise Unreachable(self._last_failure)
        try:
            yield
        except Exception as error:  # Each backend has errors of its own.
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            reason = mask_text(cause)[:300].rstrip(".")
            self._last_failure = f"{self.title} cannot be {verb}: {reason}."
            if (now := time.monotonic()) - started > SLOW_FAILURE_SECONDS:
                self._resting_until = now + REST_SECONDS
            raise Unreachable(self._last_failure) from error


def _save(storage: Storage, name: str, content: bytes) -> None:
    if (saved := storage.save(name, ContentFile(content))) != name:
        storage.delete(saved)


def _require_bucket(storage: Storage, name: str) -> None:
    """Raise if the bucket is missing, which S3 tells from a missing file only in a listing."""
    if not isinstance(storage, FileSystemStorage):
        storage.listdir(name)


BLOBS = Store("blobs", "Blob storage")
ARCHIVE = Store("archive", "The archive")
STORES = {store.alias: store for store in (BLOBS, ARCHIVE)}
