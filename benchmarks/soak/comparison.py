"""Measures a young console and an old one in turns, so that both meet the same host."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.soak.conversations import CALLS, converse
from benchmarks.soak.subject import Subject
from benchmarks.soak.world import SUPPORT, WATCHER

RUNS_PER_TURN = 10
CONVERSATIONS_PER_TURN = 6
LOADS_PER_TURN = 3
PAGES = {
    "Home": "/",
    "Inbox": "/inbox/",
    "The agent's thread": f"/sessions/{WATCHER}/",
    "The agent's page": f"/agents/{WATCHER}/",
    "The external agent's page": f"/agents/{SUPPORT}/",
    "Its conversations": f"/agents/{SUPPORT}/watch/",
    "Analytics": "/analytics/",
    "Search for a common word": "/search/?q=steady",
    "Search for a rare word": "/search/?q=gpu-0021",
}

Pair = tuple[float, float]


def compare(young: Subject, old: Subject, turns: int, numbers: Iterator[int]) -> dict[str, Pair]:
    """Return each measure's seconds for the two. `numbers` are those of new conversations."""
    cpu: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    pages: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for turn in range(turns + 1):
        sides = list(enumerate((young, old)))[:: 1 if turn % 2 else -1]
        for side, subject in sides:
            seconds = _cpu_of(subject, subject.run_agent, RUNS_PER_TURN)
            cpu["CPU for a run"][side].append(seconds)
        for side, subject in sides:
            talk = partial(_converse, subject, numbers)
            seconds = _cpu_of(subject, talk, CONVERSATIONS_PER_TURN) / CALLS
            cpu["CPU for a gateway call"][side].append(seconds)
        for page, path in PAGES.items():
            for side, subject in sides * LOADS_PER_TURN:
                pages[page][side].append(subject.page_seconds(path))
        if not turn:  # It has only loaded modules and templates.
            cpu.clear()
            pages.clear()
    # A mean for the CPU, because a median would leave out the summaries.
    means = {name: (sum(a) / turns, sum(b) / turns) for name, (a, b) in cpu.items()}
    return means | {name: (median(a), median(b)) for name, (a, b) in pages.items()}


def _converse(subject: Subject, numbers: Iterator[int]) -> None:
    converse(subject.client, next(numbers))


def _cpu_of(subject: Subject, work: Callable[[], None], times: int) -> float:
    """Return the CPU of doing it once, with the jobs that follow."""
    before = subject.installation.cpu_seconds()
    for _ in range(times):
        work()
    subject.settle()
    return (subject.installation.cpu_seconds() - before) / times
