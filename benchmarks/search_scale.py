"""Times the same searches of a small session before and after another session grows large."""

import random
import time
from argparse import ArgumentParser, Namespace
from statistics import median

from django.db import connection

from benchmarks.console import finish_jobs
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Session
from sessions_app.search.history import search_history

SMALL = 1000
WORDS = 5000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--others", type=int, default=1_000_000, help="events in the other session")


def run(options: Namespace) -> None:
    chance = random.Random(0)
    queries = [_sentence(chance, 4) for _ in range(100)]
    small = _filled("small", SMALL, chance)
    alone = _median_ms(small, queries)
    large = _filled("large", options.others, chance)
    beside = _median_ms(small, queries)

    print(f"{connection.display_name}, median of {len(queries)} searches")
    for label, ms in (
        (f"{SMALL:,} events, alone", alone),
        (f"{SMALL:,} events, beside {options.others:,}", beside),
        (f"the {options.others:,} themselves", _median_ms(large, queries)),
    ):
        print(f"{label:<36}{ms:>8.1f} ms{ms / alone:>8.2f}x")


def _sentence(chance: random.Random, length: int) -> str:
    """Words whose frequencies fall off as those of a language do."""
    return " ".join(f"w{int(WORDS ** chance.random())}" for _ in range(length))


def _filled(name: str, events: int, chance: random.Random) -> Session:
    session = open_session(name)
    for start in range(0, events, 1000):
        batch = [UserMsg(text=_sentence(chance, 12)) for _ in range(min(1000, events - start))]
        append(session, *batch)
    finish_jobs()
    return session


def _median_ms(session: Session, queries: list[str]) -> float:
    times = []
    for query in queries:
        start = time.perf_counter()
        search_history(session, query)
        times.append(time.perf_counter() - start)
    return median(times) * 1000
