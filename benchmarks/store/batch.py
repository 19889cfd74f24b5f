"""Appends messages a thousand at a time, each batch on disk before the next."""

import multiprocessing
import os
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import islice
from multiprocessing.synchronize import Barrier

from django.db import connection, transaction

from benchmarks.earlier import installed
from benchmarks.live.installation import HARNESS
from benchmarks.results import report
from benchmarks.store.logs import BATCH, payload_of
from benchmarks.store.posting import post_to_new_console
from benchmarks.store.race import race, timed
from benchmarks.store.talk import Said, Talk
from sessions_app.actions.sessions import open_session
from sessions_app.log import chain, table
from sessions_app.log.append import CONSOLE, append
from sessions_app.log.event import Draft
from sessions_app.log.packing import pack
from sessions_app.log.read import head_seq
from sessions_app.models import Session
from tests.support.servers import Postgres, postgres_programs

SESSIONS = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--batches", type=int, default=60, help=f"of {BATCH:,} events each")
    parser.add_argument(
        "--beside", default="", metavar="COMMIT", help="only post, to that commit's server as well"
    )


def run(options: Namespace) -> None:
    messages = Talk().messages()
    batches = [list(islice(messages, BATCH)) for _ in range(options.batches)]
    if options.postgres:
        _beside_a_bare_insert(batches)
        _two_writers(batches)
        return
    for sessions in (1, SESSIONS):
        _over_http(batches, sessions, options.beside)
    if options.beside:
        return
    _beside_a_bare_insert(batches)
    if postgres_programs() is None:
        report("Batched append, PostgreSQL", "not measured: PostgreSQL is not installed")
        return
    with Postgres(durable=True) as server:
        again = ["batch", "--postgres", server.url, "--batches", str(options.batches)]
        subprocess.run([sys.executable, "-m", "benchmarks", *again], check=True)


def _beside_a_bare_insert(batches: list[list[Said]]) -> None:
    ours, bare = open_session("ours"), open_session("bare")
    for_ours, for_bare = iter(batches), iter(batches)
    contenders = {
        "ours": lambda: timed(partial(_append, ours, next(for_ours))),
        "bare": lambda: _insert_bare(bare, next(for_bare)),
    }
    times = race(contenders, len(batches), turn=1, budget=float("inf"))
    rate, bare_rate = (BATCH * len(batches) / sum(times[name].seconds) for name in contenders)
    report(
        f"Batched append, {_database()}, 1 writer",
        f"{rate:,.0f} events/s, {rate / bare_rate:.2f}x a bare `executemany` ({bare_rate:,.0f})",
    )


def _append(session: Session, batch: list[Said]) -> None:
    append(session, *map(payload_of, batch))


def _insert_bare(session: Session, batch: list[Said]) -> float:
    """The same rows, but made beforehand and handed straight to the driver."""
    rows = []
    for said in batch:
        event = pack(Draft(payload_of(said)), CONSOLE)
        session.last_seq = event.seq = session.last_seq + 1
        event.timestamp = time.time_ns()
        proof = os.urandom(chain.SALT_BYTES), os.urandom(32), os.urandom(32)
        rows.append((session.pk, *chain.envelope(event), event.stored, *proof))
    marks = ", ".join(["?" if connection.vendor == "sqlite" else "%s"] * len(rows[0]))
    statement = f"INSERT INTO event ({', '.join(table.COLUMNS)}) VALUES ({marks})"

    start = time.perf_counter()
    with transaction.atomic():
        connection.connection.cursor().executemany(statement, rows)
    return time.perf_counter() - start


def _two_writers(batches: list[list[Said]]) -> None:
    """Each is a process with a session of its own."""
    measure = f"Batched append, {_database()}, 2 writers"
    sessions = [open_session("first"), open_session("second")]
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
    forking = multiprocessing.get_context("fork")
    together = forking.Barrier(len(sessions) + 1)
    writers = [forking.Process(target=_write, args=(each, batches, together)) for each in sessions]
    for writer in writers:
        writer.start()
    together.wait(timeout=60)
    seconds = timed(lambda: together.wait(timeout=600))
    for writer in writers:
        writer.join()
    report(measure, f"{sum(map(head_seq, sessions)) / seconds:,.0f} events/s")


def _write(session: Session, batches: list[list[Said]], together: Barrier) -> None:
    connection.ensure_connection()
    together.wait()
    try:
        for batch in batches:
            _append(session, batch)
    finally:
        together.wait()


def _over_http(batches: list[list[Said]], sessions: int, beside: str) -> None:
    ours = post_to_new_console(batches, sessions, HARNESS)
    figure = str(ours)
    if beside:
        harness = installed(beside) / "benchmarks/.venv/bin/harness"
        theirs = post_to_new_console(batches, sessions, harness)
        figure += f"; {ours.posted / theirs.posted:.2f}x {beside}, which has {theirs}"
    report(f"Batched append over HTTP, SQLite{f', {sessions} sessions' * (sessions > 1)}", figure)


def _database() -> str:
    if connection.vendor == "sqlite":
        return "SQLite"
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('fsync'), current_setting('synchronous_commit')")
        return "PostgreSQL" + (" (not durable)" if "off" in cursor.fetchone() else "")
