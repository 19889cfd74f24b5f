"""A Django storage whose files are on disk, whole, by the time they are saved."""

import os
import tempfile
from pathlib import Path

from django.core.files import File
from django.core.files.storage import FileSystemStorage


class DurableFolder(FileSystemStorage):
    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: File) -> str:
        path = Path(self.path(name))
        new_folders = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

        descriptor, partial = tempfile.mkstemp(".partial", f"{path.name}~", path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(content.chunks())
                file.flush()
                os.fsync(file.fileno())
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)

        for entry in (path, *new_folders):
            _sync_folder(entry.parent)
        return name

    def delete(self, name: str) -> None:
        """Delete a file durably, with whatever a crash left of an attempt to save it."""
        path = Path(self.path(name))
        if path.parent.is_dir():
            for file in (path, *path.parent.glob(f"{path.name}~*.partial")):
                file.unlink(missing_ok=True)
            _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
