"""The two stores of files. Whichever Django storage is behind each, it fails in the same words."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, Storage, storages

from sessions_app.errors import Refusal
from sessions_app.log.masking import mask_text
from sessions_app.models import Blob, Segment


class Unreadable(Refusal):
    status = 503


class Unreachable(Unreadable):
    """The store does not answer, or refuses us. That says nothing about what it holds."""


class Damaged(Unreadable):
    """The store answers, and a file is missing or is not what was written."""


@dataclass(frozen=True)
class Store:
    alias: str
    title: str

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        with self._reaching() as storage:
            try:
                with storage.open(name) as file:
                    content: bytes = file.read()
            except FileNotFoundError:
                if not isinstance(storage, FileSystemStorage):
                    storage.listdir(name)  # S3 says the same of a missing bucket, but not here.
                return None
        return content

    def exists(self, name: str) -> bool:
        with self._reaching() as storage:
            return storage.exists(name)

    def write(self, name: str, content: bytes) -> None:
        """A name stands for its content, so a file that is there already may stay."""
        with self._reaching("written to") as storage:
            if (saved := storage.save(name, ContentFile(content))) != name:
                storage.delete(saved)

    def delete(self, name: str) -> None:
        with self._reaching() as storage:
            storage.delete(name)

    @contextmanager
    def _reaching(self, verb: str = "reached") -> Iterator[Storage]:
        unmounted = self._is_unmounted()
        try:
            if unmounted:
                raise NotADirectoryError("its folder is not there")
            yield storages[self.alias]
        except Exception as error:  # Each backend has errors of its own.
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            reason = mask_text(cause)[:300].rstrip(".")
            raise Unreachable(f"{self.title} cannot be {verb}: {reason}.") from error

    def _is_unmounted(self) -> bool:
        """A folder that was filled and has gone must be neither made anew nor taken for empty."""
        if self is not ARCHIVE or not isinstance(folder := storages[self.alias], FileSystemStorage):
            return False
        return not Path(folder.location).is_dir() and (
            Segment.objects.exists() or Blob.objects.exclude(archived_as="").exists()
        )


BLOBS = Store("blobs", "Blob storage")
ARCHIVE = Store("archive", "The archive")
STORES = {store.alias: store for store in (BLOBS, ARCHIVE)}
