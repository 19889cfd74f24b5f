"""The faults, and the order in which a seed deals them."""

import itertools
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random

from benchmarks.drill.installation import LEASE_SECONDS, Installation
from benchmarks.drill.world import MODEL_TIMEOUT_SECONDS, World

OVERLAP = 0.5
"""The chance that the next fault strikes together with the last."""
NEIGHBOUR = "a bad neighbour"
"""It strikes alone, since nothing can be on time while its process is down."""
NEIGHBOUR_EVERY = 8
"""It is in one deck of this many. It takes as long as a deck, and there is no moment to hit."""


@dataclass(frozen=True)
class Fault:
    kind: str
    victim: str
    strike: Callable[[], object]
    mend: Callable[[], object]
    seconds: float = 0
    """The least time between the two."""


def possible_faults(installation: Installation, world: World) -> list[Fault]:
    hang = world.answering.clear, world.answering.set
    faults = [Fault("hang the model", "model", *hang, MODEL_TIMEOUT_SECONDS - 1)]
    for name, server in installation.servers.items():
        faults.append(Fault(f"restart {name}", name, server.stop, server.start))
    for each in installation.processes:
        freeze = partial(each.send, signal.SIGSTOP), partial(each.send, signal.SIGCONT)
        faults.append(Fault(f"freeze {each.role}", each.name, *freeze, LEASE_SECONDS + 1))
        faults.append(Fault(f"kill -9 {each.role}", each.name, each.stop, each.start))
    return faults


def deal(faults: list[Fault], count: int, chance: Random) -> Iterator[list[Fault]]:
    """Rounds of faults that strike together. Each kind comes once before any comes again."""
    together: list[Fault] = []
    for kind in itertools.islice(_decks({fault.kind for fault in faults}, chance), count):
        fault = chance.choice([each for each in faults if each.kind == kind])
        is_struck = any(each.victim == fault.victim for each in together)
        is_alone = any(each.kind == NEIGHBOUR for each in (*together, fault))
        if together and (is_struck or is_alone or chance.random() > OVERLAP):
            yield together
            together = []
        together.append(fault)
    if together:
        yield together


def _decks(kinds: set[str], chance: Random) -> Iterator[str]:
    for number in itertools.count():
        deck = sorted(kinds - {NEIGHBOUR} if number % NEIGHBOUR_EVERY else kinds)
        yield from reversed(chance.sample(deck, len(deck)))
