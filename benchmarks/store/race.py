"""Times several contenders in turns, so that whatever else the machine does slows them alike."""

import gc
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from statistics import median

from benchmarks.results import percentile
from harness_site.cli import COLLECT_AFTER

Contender = Callable[[], float]
"""Does the work once, and returns the seconds that it took."""

TURN = 10


@dataclass(frozen=True)
class Times:
    seconds: list[float]

    @property
    def median(self) -> float:
        return median(self.seconds)

    @property
    def p99(self) -> float:
        return percentile(self.seconds, 99)

    def __str__(self) -> str:
        return f"{self.median * 1000:,.2f} ms"


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(
    contenders: Mapping[str, Contender], rounds: int, *, turn: int = TURN, budget: float = 10
) -> dict[str, Times]:
    """Time the contenders, each in turns of several tries, in a new order each round.

    One that has used up its `budget` of seconds sits out the remaining rounds.
    """
    # As the `harness` command does. Otherwise whoever sets off a collection pays for all imports.
    gc.collect()
    gc.freeze()
    gc.set_threshold(COLLECT_AFTER)
    chance = Random(0)
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in chance.sample(list(contenders), len(contenders)):
            if sum(seconds[name]) < budget:
                seconds[name] += [contenders[name]() for _ in range(turn)]
    return {name: Times(each) for name, each in seconds.items()}
