"""Imports a file, archives all of it, and compares sizes and reading times."""

import time
from argparse import ArgumentParser, Namespace
from io import StringIO
from pathlib import Path

from django.core.management import call_command
from django.db import connection

from benchmarks.console import finish_jobs
from sessions_app.archiving.archive import Archiver
from sessions_app.log.append import CONSOLE
from sessions_app.log.read import read_events
from sessions_app.models import Session


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="whatever `harness import` reads")


def run(options: Namespace) -> None:
    call_command("import", options.file, stdout=StringIO(), stderr=StringIO())
    finish_jobs()
    size_before, hot = _database_bytes(), _seconds_to_read()

    start = time.perf_counter()
    moved = Archiver(0, actor=CONSOLE, report=print).run()
    seconds = time.perf_counter() - start
    size_after, cold = _database_bytes(), _seconds_to_read()
    call_command("archive", shrink=True, stdout=StringIO())

    print(f"{connection.display_name}: {moved.events:,} events, {moved.segments:,} segments")
    print(f"archiving   {seconds:.2f} s, {moved.events / seconds:,.0f} events/s")
    print(
        f"payloads    {moved.bytes_before:,} bytes, {moved.bytes_after:,} in the archive "
        f"({moved.bytes_before / max(1, moved.bytes_after):.1f} to 1)"
    )
    print(f"database    {size_before:,} bytes, then {size_after:,}, shrunk {_database_bytes():,}")
    print(f"reading all {hot * 1000:.0f} ms before, {cold * 1000:.0f} ms after")


def _seconds_to_read() -> float:
    start = time.perf_counter()
    for session in Session.objects.all():
        for event in read_events(session):
            _ = event.payload
    return time.perf_counter() - start


def _database_bytes() -> int:
    """Measure the database; on SQLite, without the pages that are free for new events."""
    query = {
        "sqlite": "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
        "postgresql": "SELECT pg_database_size(current_database())",
    }
    with connection.cursor() as cursor:
        cursor.execute(query[connection.vendor])
        return int(cursor.fetchone()[0])
