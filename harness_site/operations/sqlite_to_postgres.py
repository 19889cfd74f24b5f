"""Moves an embedded installation into an empty PostgreSQL database, all of it or nothing.

Rows are copied as they are, keys included, so hashes, tokens and links stay valid.
"""

import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice
from pathlib import Path

import psycopg
from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder

from agents_app.models import Agent, HeldRequest, Run
from harness_site.operations.backups import DATABASE, files_named_in
from harness_site.processes import roster
from memory_app.models import Memory
from sessions_app.access import sso
from sessions_app.errors import Conflict, NotFound
from sessions_app.management.base import preparing_alone
from sessions_app.masking import vault
from sessions_app.models import EventRow, Job, ModelConnection, Session, Token, User
from sessions_app.search.index import IndexEntry, TextIndex, text_index
from sessions_app.work.leases import revoke_all

MOVED = f"{DATABASE}.moved"
"""Under its old name, a start without the new settings would run every agent a second time."""

Report = Callable[[str], None]


def move_to_postgresql(report: Report) -> list[str]:
    """Move a stopped console's data. Return the files that neither old nor new stores have."""
    path: Path = settings.HARNESS_HOME / DATABASE
    if connection.vendor != "postgresql":
        raise Conflict(
            "Set HARNESS_DATABASE_URL to the empty PostgreSQL database to move into.",
            code="wrong_database",
        )
    if not path.exists():
        raise NotFound(f"There is no {path}. Set HARNESS_HOME to the data folder to move from.")

    _migrate_the_source()
    with preparing_alone(), _frozen(path) as source:
        _require_empty_target()
        _require_same_schema(source)
        missing = _copy_files(path, report)
        with transaction.atomic():
            _copy_tables(source, report)
            _require_the_key()
            revoke_all(Run.objects.all())
            revoke_all(Job.objects.all())
            revoke_all(HeldRequest.objects.all())
    connection.cursor().execute("ANALYZE")

    for suffix in ("", "-wal", "-shm"):
        if (file := path.with_name(DATABASE + suffix)).exists():
            file.rename(path.with_name(MOVED + suffix))
    return missing


def _migrate_the_source() -> None:
    """Bring the SQLite database up to this release. If that fails, the schemas will differ."""
    embedded = {"HARNESS_DATABASE_URL": "", "HARNESS_REDIS_URL": ""}
    subprocess.run(
        [sys.executable, "-m", "django", "migrate", "--no-input", "--skip-checks"],
        env=os.environ | embedded | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.DEVNULL,
    )


@contextmanager
def _frozen(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the SQLite file with its write lock, so that no command writes during the move."""
    with closing(sqlite3.connect(path, timeout=10, isolation_level=None)) as source:
        source.execute("BEGIN IMMEDIATE")
        yield source


def _require_empty_target() -> None:
    """Refuse a database that is in use or has data, beyond what merely starting on it leaves."""
    kept = (EventRow, Session, Token, ModelConnection, Memory)
    if any(model._default_manager.exists() for model in kept) or User.objects.count() > 1:
        raise Conflict(
            "The PostgreSQL database holds data. Move into an empty one.",
            code="destination_not_empty",
        )
    if process := roster.running().first():
        raise Conflict(
            f"The PostgreSQL database is in use by {process}. Stop it first.",
            code="console_running",
        )


def _require_same_schema(source: sqlite3.Connection) -> None:
    theirs = set(source.execute("SELECT app, name FROM django_migrations"))
    if differing := theirs ^ set(MigrationRecorder(connection).applied_migrations()):
        raise Conflict(
            f"The two databases differ in the migration {'.'.join(min(differing))}. Run `harness "
            "verify` without HARNESS_DATABASE_URL, with this release and the same apps, and retry.",
            code="migrations_differ",
        )


def _require_the_key() -> None:
    try:
        for spec, key in ModelConnection.objects.values_list("spec", "encrypted_key"):
            vault.unseal(spec)
            if key:
                vault.decrypt(key)
        for definition in Agent.objects.values_list("stored_definition", flat=True):
            vault.unseal(definition)
        if provider := sso.current():
            sso.client_secret(provider)
    except vault.SecretMissing:
        raise Conflict(
            "The stored secrets were encrypted under another key. Set HARNESS_SECRET_KEY to the "
            f"one the console used: by default, the text in {settings.HARNESS_HOME}/secret_key.",
            code="wrong_secret_key",
        ) from None


def _copy_files(database: Path, report: Report) -> list[str]:
    """Copy files from the data folder to the stores that are set now, if they are not there."""
    missing, copied = [], 0
    for store, name in files_named_in(database):
        if not store.exists(name):
            if (old := database.parent / store.alias / name).is_file():
                store.write(name, old.read_bytes())
                copied += 1
            else:
                missing.append(f"{store.alias}/{name}")
    if copied:
        report(f"Files copied out of the data folder: {copied:,}")
    return missing


def _copy_tables(source: sqlite3.Connection, report: Report) -> None:
    tables = set(connection.introspection.table_names()) - {"django_migrations"}
    definitions = dict(source.execute("SELECT name, sql FROM sqlite_master"))
    for table in sorted(tables & definitions.keys()):
        try:
            if "USING fts5" in definitions[table]:
                count = _copy_index(source, text_index(table))
            else:
                count = _copy_table(source, table)
        except psycopg.DataError as error:
            raise Conflict(
                f"PostgreSQL refused a row of {table}: {error}", code="row_refused"
            ) from error
        if count:
            report(f"{table}: {count:,}")

    # From SQLite's own counters, so that the key of a deleted row is not used again.
    # Events, which are never deleted, have none.
    counters = "SELECT name, seq FROM sqlite_sequence UNION ALL SELECT 'event', max(id) FROM event"
    with connection.cursor() as target:
        for table, last in source.execute(counters):
            if last and table in tables:
                column = connection.introspection.get_primary_key_column(target, table)
                sql = "SELECT setval(pg_get_serial_sequence(%s, %s), %s)"
                target.execute(sql, [f'"{table}"', column, last])


def _copy_table(source: sqlite3.Connection, table: str) -> int:
    """Copy a table's rows. PostgreSQL reads SQLite's times, truth values and JSON as they are."""
    rows = source.execute(f'SELECT * FROM "{table}"')
    columns = ", ".join(f'"{column[0]}"' for column in rows.description)
    with connection.cursor() as target:
        if table != EventRow._meta.db_table:
            target.execute(f'DELETE FROM "{table}"')  # What migrating put there.
        with target.copy(f'COPY "{table}" ({columns}) FROM STDIN') as copy:
            for row in rows:
                copy.write_row(row)
        return int(target.rowcount)


def _copy_index(source: sqlite3.Connection, index: TextIndex) -> int:
    """Copy an FTS5 index, in which each term is stored behind its scope, as in `7:disk`."""
    rows, count = source.execute(f"SELECT rowid, source, terms FROM {index.table}"), 0
    while batch := list(islice(rows, 1000)):
        for scope, scoped in groupby(batch, lambda row: row[2].partition(":")[0]):
            entries = (
                IndexEntry(key, origin, frozenset(f" {terms}".split(f" {scope}:")[1:]))
                for key, origin, terms in scoped
            )
            index.add(int(scope or 0), entries)
        count += len(batch)
    return count
