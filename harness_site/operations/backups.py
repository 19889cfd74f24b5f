"""A consistent copy of an embedded installation, as one zip file, and its return."""

import gc
import logging
import os
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader

from harness_site.operations.since_backup import repeat_removals
from memory_app.models import Memory
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.audit import audit
from sessions_app.log.files.blobs import file_name
from sessions_app.log.files.orphans import keeping_files
from sessions_app.log.files.stores import ARCHIVE, BLOBS, STORES, Store
from sessions_app.management.base import COMMAND_LINE
from sessions_app.models import Blob, ModelConnection, Segment, Session, Token

logger = logging.getLogger(__name__)

DATABASE = "harness.sqlite3"
BESIDE_IT = ("secret_key", "demo")
"""What else of the data folder a backup holds. It also has a folder for each store."""


def write_backup(path: Path, *, actor: str) -> list[str]:
    """Write a backup, and return the files that the stores should have had, and did not.

    The backup appears whole or not at all, and only its owner can read it.
    """
    _require_sqlite()
    if path.exists():
        raise Conflict(f"{path} exists already. Choose another name.", code="file_exists")
    try:
        # A file is written before its row, and none is deleted meanwhile: the snapshot's are there.
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch, keeping_files():
            snapshot, partial = Path(scratch, DATABASE), Path(scratch, "backup.zip")
            _snapshot(snapshot)
            partial.touch(mode=0o600)
            with partial.open("wb") as file:
                with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as backup:
                    backup.write(snapshot, DATABASE)
                    for each in _files_beside_the_database():
                        backup.write(each, each.relative_to(settings.HARNESS_HOME))
                    missing = _copy_stored_files(snapshot, backup)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from error
    try:
        audit(actor, "export.backup", path.name)
    except DatabaseError as error:
        # A full disk is just when a backup is needed.
        logger.warning("The backup is whole, but the audit log cannot record it: %s.", error)
    return missing


def _snapshot(path: Path) -> None:
    with suppress(DatabaseError), connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(path)])
        return
    # On a full disk, a stopped console's database has no room for the index of its write-ahead
    # log. A connection that has the file to itself keeps that in memory.
    connection.close()
    gc.collect()  # Django drops a connection that fails to start without closing it.
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
        database.execute("PRAGMA locking_mode=EXCLUSIVE")
        database.execute("VACUUM INTO ?", [str(path)])


def restore_backup(
    path: Path, *, replace: bool, tell: Callable[[str], None] = logger.warning
) -> Path | None:
    """Restore a backup into a stopped console. Return where any data that it replaced went.

    That data's later redactions and revocations are repeated, and `tell` hears of each.
    """
    _require_sqlite()
    home: Path = settings.HARNESS_HOME
    has_data = _has_data()
    if has_data and not replace:
        raise Conflict(
            f"{home} holds data. Add --replace, or set HARNESS_HOME to an empty folder.",
            code="destination_not_empty",
        )

    with tempfile.TemporaryDirectory(dir=home) as scratch:
        _unpack(path, Path(scratch))
        local = [*BESIDE_IT]
        for store in STORES.values():
            if store.folder == home / store.alias:
                local.append(store.alias)
            else:
                _fill(store, Path(scratch, store.alias))

        connection.close()
        aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=home if has_data else scratch))
        for name in (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", *local):
            if (home / name).exists():
                shutil.move(home / name, aside / name)
        # The database goes last, so an interrupted restore never looks like a finished one.
        for name in (*local, DATABASE):
            if Path(scratch, name).exists():
                shutil.move(Path(scratch, name), home / name)
    call_command("migrate", verbosity=0, skip_checks=True)  # The backup may be an older release's.
    if has_data:
        for sentence in repeat_removals(aside / DATABASE):
            tell(sentence)
    audit(COMMAND_LINE, "import.backup", path.name, set_aside=aside.name if has_data else "")
    return aside if has_data else None


def _copy_stored_files(snapshot: Path, backup: ZipFile) -> list[str]:
    missing = []
    for store, name in files_named_in(snapshot):
        member = f"{store.alias}/{name}"
        if (content := store.read(name)) is None:
            missing.append(member)
        else:
            backup.writestr(member, content, ZIP_STORED if store is ARCHIVE else None)
    return missing


def files_named_in(snapshot: Path) -> Iterator[tuple[Store, str]]:
    """The stored files that a snapshot refers to. A later redaction would miss any other."""
    with closing(sqlite3.connect(snapshot)) as database:
        for (name,) in database.execute(f"SELECT DISTINCT name FROM {Segment._meta.db_table}"):
            yield ARCHIVE, name
        columns = "sha256, generation, removed, archived_as"
        for row in database.execute(f"SELECT {columns} FROM {Blob._meta.db_table}"):
            digest, generation, removed, archived_as = row
            if archived_as:
                yield ARCHIVE, archived_as
            elif not removed:
                yield BLOBS, file_name(digest, generation)


def _fill(store: Store, folder: Path) -> None:
    """Copy files into a store outside the data folder. Nothing in it is set aside or deleted."""
    for file in filter(Path.is_file, folder.rglob("*")):
        store.restore(file.relative_to(folder).as_posix(), file.read_bytes())


def _has_data() -> bool:
    """Whether the database has data. One that cannot be read does: it may be why we restore."""
    try:
        tables = connection.introspection.table_names()
        kept = (Session, Token, ModelConnection, Memory)
        return any(
            each._meta.db_table in tables and each._default_manager.exists() for each in kept
        )
    except DatabaseError:
        return True


def _files_beside_the_database() -> list[Path]:
    roots = [settings.HARNESS_HOME / name for name in BESIDE_IT]
    found = (each for root in roots for each in (root, *root.rglob("*")))
    return [each for each in found if each.is_file() and each.suffix != ".partial"]


def _unpack(path: Path, folder: Path) -> None:
    try:
        with ZipFile(path) as archive:
            if DATABASE not in archive.namelist():
                raise Invalid(f"{path} is not a backup of the console: it holds no {DATABASE}.")
            if (
                sum(member.file_size for member in archive.infolist())
                > shutil.disk_usage(folder).free
            ):
                raise Invalid(f"{path} does not fit on the disk of {folder.parent}.")
            archive.extractall(folder)
        with closing(sqlite3.connect(folder / DATABASE)) as database:
            database.execute("PRAGMA journal_mode=WAL")  # A snapshot does not keep it.
            applied = set(database.execute("SELECT app, name FROM django_migrations"))
    except (BadZipFile, EOFError, zlib.error, sqlite3.DatabaseError) as error:
        raise Invalid(f"{path} is damaged, or is not a backup: {error}.") from error
    except OSError as error:
        raise Invalid(f"Cannot unpack {path}: {error.strerror}.") from error

    known = MigrationLoader(None)
    if any(key[0] in known.migrated_apps and key not in known.disk_migrations for key in applied):
        raise Conflict(
            f"{path} comes from a newer release. Upgrade the console first.", code="newer_release"
        )
    if (key := folder / "secret_key").exists():
        key.chmod(0o600)


def _require_sqlite() -> None:
    if connection.vendor != "sqlite":
        raise Conflict(
            "On PostgreSQL, use pg_dump and then copy the data folder and the stores.",
            code="wrong_database",
        )
