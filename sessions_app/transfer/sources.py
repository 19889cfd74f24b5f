"""The files that an import reads: one, or those of a folder or of a zip."""

import os
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from sessions_app.errors import Invalid, TooLarge

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
MAX_ZIP_FILES = 50_000
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_PACKING_RATIO = 200
"""Transcripts pack to a tenth or so. A small zip may unpack to `_HARMLESS_BYTES` regardless."""
_HARMLESS_BYTES = 10_000_000
_MAX_DIRECTORY_BYTES = MAX_ZIP_FILES * 400
_ZIP, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"

Read = Callable[[int], bytes]


@dataclass(frozen=True)
class Source:
    name: str
    size: int
    open: Callable[[], AbstractContextManager[Read]]
    is_among_others: bool = False
    """Nobody chose it, so it may well be no transcript."""


@dataclass(frozen=True)
class Sources:
    files: list[Source]
    notes: Counter[str]


def in_file(file: IO[bytes], name: str) -> Sources:
    """Return the file itself, or its members if it is a zip. It must stay open meanwhile."""
    is_zip, size = file.read(4) == _ZIP, file.seek(0, os.SEEK_END)
    if is_zip:
        return _in_zip(file, size)
    file.seek(0)
    return Sources([Source(name, size, lambda: nullcontext(file.read))], Counter())


def in_folder(folder: Path) -> Sources:
    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += filter(Path.is_file, (Path(parent, name) for name in names))
    return _chosen(
        Source(path.relative_to(folder).as_posix(), path.stat().st_size, partial(_file, path), True)
        for path in found
    )


def _in_zip(file: IO[bytes], size: int) -> Sources:
    too_many = TooLarge(f"A zip may hold at most {MAX_ZIP_FILES:,} files. Unpack it first.")
    if _directory_bytes(file, size) > _MAX_DIRECTORY_BYTES:
        raise too_many
    with _unzipping():
        archive = zipfile.ZipFile(file)
    members = [member for member in archive.infolist() if not member.is_dir()]
    if len(members) > MAX_ZIP_FILES:
        raise too_many
    found = _chosen(
        Source(each.filename, each.file_size, partial(_member, archive, each), True)
        for each in members
    )
    # `zipfile` reads no more of a member than its stated size.
    limit = min(MAX_UNPACKED_BYTES, max(_HARMLESS_BYTES, size * MAX_PACKING_RATIO))
    if sum(source.size for source in found.files) > limit:
        raise TooLarge(
            f"A zip may unpack to at most {MAX_UNPACKED_BYTES:,} bytes, and {MAX_PACKING_RATIO} "
            "times its size. Unpack it first, and import the folder with `harness import`."
        )
    return found


def _directory_bytes(file: IO[bytes], size: int) -> int:
    """Read the size of a zip's list of files, which `zipfile` would load whole."""
    file.seek(max(0, size - 66_000))
    end = file.read().rpartition(_ZIP_END)[2]
    return (
        int(struct.unpack_from("<I", end, 8)[0]) if len(end) >= 18 and file.tell() > len(end) else 0
    )


def _chosen(candidates: Iterator[Source]) -> Sources:
    """Sort by name, which puts a session of Claude Code's next to its sub-agents."""
    found = Sources([], Counter())
    for source in sorted(candidates, key=lambda source: source.name):
        path = PurePosixPath(source.name)
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            found.files.append(source)
        elif path.suffix.lower() == ".zip":
            found.notes["A zip within a folder or a zip was not opened. Import it by itself."] += 1
        else:
            found.notes[f"A file that is not {', '.join(SUFFIXES)} was skipped."] += 1
    return found


@contextmanager
def _file(path: Path) -> Iterator[Read]:
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise Invalid(f"{error.strerror}.", code="unreadable_file") from error
        yield file.read


@contextmanager
def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[Read]:
    # The other methods unpack a whole block at once, however large.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Invalid("It is not packed with Deflate. Unpack the zip first.", code="bad_zip")
    with _unzipping():
        file = archive.open(member)

    def read(size: int) -> bytes:
        with _unzipping():
            return file.read(size)

    with file:
        yield read


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise Invalid("The zip is damaged, or needs a password.", code="bad_zip") from error
