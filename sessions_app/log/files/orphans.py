"""Keeps files and rows in step across a crash, though no transaction can span the two.

A row is written before a file is, and a file is deleted only after a commit has marked it for
deletion. So whatever a crash leaves behind is named in a row, and the next sweep deletes it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from filelock import FileLock, Timeout

from sessions_app.errors import Conflict
from sessions_app.log.files.stores import ARCHIVE, STORES, Damaged, Store, Unreachable
from sessions_app.models import Leftover

PURGE = "purge"
"""The job that removes erased payloads from files."""
SECONDS_TO_WAIT_FOR_A_BACKUP = 3


class UploadSuperseded(Exception):
    """What an upload was made from has changed, or a sweep took the file. Start it again."""


class Upload:
    """A new file in the archive. Enter this before reading what the file will hold."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> "Upload":
        intent = Leftover.objects.create(store=ARCHIVE.alias, name=self.name, condemned=False)
        self._intent = Leftover.objects.filter(pk=intent.pk, condemned=False)
        return self

    def write(self, content: bytes) -> None:
        ARCHIVE.write(self.name, content)
        if ARCHIVE.read(self.name) != content:
            if not self._intent.exists():
                raise UploadSuperseded
            raise Damaged(f"The archive did not give {self.name} back as it was written.")

    def keep(self) -> None:
        """Keep the file from being swept, in the transaction that makes a row refer to it."""
        if not self._intent.delete()[0]:
            raise UploadSuperseded

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            # In a row of its own, since a sweep may have been and gone before the file arrived.
            mark_for_deletion(ARCHIVE, self.name)
            self._intent.delete()
        else:
            self._intent.update(condemned=True)


def mark_for_deletion(store: Store, name: str) -> None:
    """Have a sweep delete the file. Call it in the transaction that drops the last reference."""
    Leftover.objects.create(store=store.alias, name=name)


def abandon_uploads() -> None:
    """Mark unfinished uploads for deletion. A writer that is alive notices, and starts again."""
    Leftover.objects.filter(condemned=False).update(condemned=True)


def sweep() -> None:
    """Delete the files that are marked for deletion. One store's outage does not stop the other."""
    marked = Leftover.objects.filter(condemned=True)
    if not marked.exists():
        return
    outage = None
    for store in STORES.values():
        try:
            for leftover in marked.filter(store=store.alias):
                with keeping_files(SECONDS_TO_WAIT_FOR_A_BACKUP):
                    store.delete(leftover.name)
                leftover.delete()
        except Unreachable as error:
            outage = error
    if outage:
        raise outage


@contextmanager
def keeping_files(seconds_to_wait: float = -1) -> Iterator[None]:
    """Take the data folder's lock on deleting files, so that no other sweep deletes one."""
    lock = FileLock(settings.HARNESS_HOME / "files.lock")
    try:
        lock.acquire(timeout=seconds_to_wait)
    except Timeout:
        raise Conflict(
            "Files cannot be deleted while a backup is being written.", code="backup_running"
        ) from None
    try:
        yield
    finally:
        lock.release()
