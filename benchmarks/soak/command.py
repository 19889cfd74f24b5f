"""Puts a month's runs and conversations through one `harness up`, and compares it with its youth.

Only the work is compressed, not the clock. The data folder is copied after the first tenth and at
the end, and a console is started on each copy. Memory is that of the process which did the work.
"""

import itertools
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from django.conf import settings
from django.db import connection

from agents_app.setup.agent_file import parse_agent_file
from agents_app.setup.apply import apply_file
from benchmarks.live.installation import sign_in
from benchmarks.results import report, tell
from benchmarks.soak.comparison import PAGES, compare
from benchmarks.soak.conversations import converse
from benchmarks.soak.subject import DATABASE, Subject, copy_home, serving
from benchmarks.soak.world import SUPPORT, World, scripted_world
from memory_app.models import Memory
from sessions_app.access.tokens import create_token
from sessions_app.archiving.archive import Archiver
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import CONSOLE
from sessions_app.log.rows import all_rows
from sessions_app.models import Role, Session

CLIENTS = 2
"""Conversations under way at once, beside the agent's run."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=8640)
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--turns", type=int, default=20, help="of the comparison")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the two copies")


def run(options: Namespace) -> None:
    if options.postgres:
        raise Invalid("This one copies the data folder, so it runs only on SQLite.")
    if min(options.runs, options.conversations) < 10 or options.turns < 1:
        raise Invalid("--runs and --conversations must be at least 10, and --turns at least 1.")
    if options.keep and options.keep.exists():
        raise Invalid(f"--keep must name a new folder, and {options.keep} exists.")
    with scripted_world() as world, TemporaryDirectory(prefix="harness-bench-") as scratch:
        apply_file(parse_agent_file(world.agent_file, []), actor=CONSOLE)
        token, cookie = create_token("bench", Role.ADMIN), sign_in("person", Role.OPERATOR)
        serve, copies = partial(serving, token=token, cookie=cookie), options.keep or Path(scratch)
        with serve(settings.HARNESS_HOME) as subject:
            _live_a_month(subject, options, copies)
        _report_work(world, options)
        with serve(copies / "young") as young, serve(copies / "old") as old:
            figures = compare(young, old, options.turns, itertools.count(options.conversations))
    for measure, (early, late) in figures.items():
        report(measure, _growth(early * 1000, late * 1000, "ms"))
    _report_disk()


def _live_a_month(subject: Subject, options: Namespace, copies: Path) -> None:
    began, megabytes = time.monotonic(), []
    for tenth in range(10):
        with ThreadPoolExecutor(CLIENTS) as clients:
            numbers = _share(options.conversations, tenth)
            conversations = clients.map(partial(converse, subject.client), numbers)
            for _ in _share(options.runs, tenth):
                subject.run_agent()
            list(conversations)
        subject.settle()
        for path in PAGES.values():
            subject.page_seconds(path)
        megabytes.append(subject.installation.megabytes())
        tell(f"{tenth + 1}/10 after {time.monotonic() - began:.0f} s: {megabytes[-1]:.0f} MB.")
        if tenth in (0, 9):
            copy_home(settings.HARNESS_HOME, copies / ("old" if tenth else "young"))
    report("Resident memory", _growth(megabytes[0], megabytes[-1], "MB"))


def _share(total: int, tenth: int) -> range:
    return range(total * tenth // 10, total * (tenth + 1) // 10)


def _growth(early: float, late: float, unit: str) -> str:
    return f"{late:.0f} {unit}, {late / early:.2f}x the {early:.0f} {unit} after a tenth"


def _report_work(world: World, options: Namespace) -> None:
    sessions = Session.objects.filter(agent=SUPPORT).exclude(name=SUPPORT).count()
    if sessions != options.conversations or world.server.violations:
        found = f"{options.conversations} conversations became {sessions} sessions."
        raise Conflict(" ".join([found, *world.server.violations[:3]]))
    answered = world.answered
    report(
        f"{options.runs:,} runs and {sessions:,} conversations",
        f"{all_rows().count():,} events, {answered['step']:,} steps, "
        f"{answered['gateway']:,} gateway calls, {answered['summary']:,} summaries, "
        f"{answered['extraction']:,} extractions, {Memory.objects.count():,} memories",
    )


def _report_disk() -> None:
    report("Disk", _disk())
    age, now = settings.HARNESS_ARCHIVE_AFTER, time.time_ns
    with patch("time.time_ns", lambda: now() + int(age * 1e9)):
        passes = []
        for _ in range(2):
            began = time.process_time()
            moved = Archiver(age, actor=CONSOLE, report=tell).run()
            passes.append(
                f"{moved.events:,} events with {time.process_time() - began:.2f} s of CPU"
            )
    report("Archiving, once all of it is old enough", "; a second pass, ".join(passes))
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    report("Disk, archived and shrunk", _disk())


def _disk() -> str:
    """Count whole blocks, and folders too, as `du` does."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    home = settings.HARNESS_HOME
    archive = list((home / "archive").rglob("*"))
    whole, database, archived = (
        sum(path.stat().st_blocks for path in paths) * 512 / 1e6
        for paths in (home.rglob("*"), [home / DATABASE], archive)
    )
    files = sum(path.is_file() for path in archive)
    return f"{whole:.0f} MB: database {database:.0f}, archive {archived:.0f} in {files:,} files"
