"""A hundred threads of one process on SQLite, with and without what makes them take turns."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from statistics import mean
from threading import Barrier
from unittest.mock import patch

from django.db import connection

from benchmarks.results import report
from benchmarks.store import logs
from benchmarks.store.race import race, timed
from benchmarks.store.talk import Talk
from harness_site.sqlite.base import DatabaseWrapper
from sessions_app.actions.sessions import open_session
from sessions_app.context.derive import derive_context
from sessions_app.errors import Invalid
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Session
from sessions_app.work.cpu_turns import computing

APPENDS = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=7)


def run(options: Namespace) -> None:
    if connection.vendor != "sqlite":
        raise Invalid("Threads take turns only on SQLite.")
    full, talk = open_session("full"), Talk()
    logs.brief(full, talk)
    while logs.add_run(full, talk) < logs.FULL_CONTEXT:
        pass
    written = open_session("written")

    with ThreadPoolExecutor(options.threads) as pool:

        def together(work: Callable[[], float]) -> list[float]:
            start = Barrier(options.threads)
            return list(pool.map(lambda _: _after(start, work), range(options.threads)))

        def cpu_of_a_context(is_on: bool) -> float:
            return mean(together(partial(_cpu_to_build, full, in_turn=is_on)))

        def slowest_append(is_on: bool) -> float:
            no_queue = patch.object(DatabaseWrapper, "_take_turn", lambda self: None)
            with nullcontext() if is_on else no_queue:
                return max(together(partial(_slowest_append, written)))

        for measure, contender in (
            ("a context's CPU, with CPU turns", cpu_of_a_context),
            ("the slowest append, with the writers' queue", slowest_append),
        ):
            contenders = {"on": partial(contender, True), "off": partial(contender, False)}
            on, off = race(contenders, options.rounds, turn=1, budget=30).values()
            report(f"Among {options.threads} threads, {measure}", f"{on}; {off} without")


def _after(start: Barrier, work: Callable[[], float]) -> float:
    start.wait()
    return work()


def _cpu_to_build(session: Session, *, in_turn: bool) -> float:
    began = time.thread_time()
    with computing() if in_turn else nullcontext():
        derive_context(session)
    return time.thread_time() - began


def _slowest_append(session: Session) -> float:
    seconds = []
    for _ in range(APPENDS):
        seconds.append(timed(partial(append, session, UserMsg(text="Go on."))))
        time.sleep(0.01)  # As a run does other things between its writes.
    return max(seconds)
