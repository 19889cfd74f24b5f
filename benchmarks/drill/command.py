"""The drill's options, and its report."""

import shutil
import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from random import Random
from statistics import median
from tempfile import mkdtemp

from benchmarks.drill.checks import Evidence, breaches
from benchmarks.drill.clients import Failed
from benchmarks.drill.exercise import Exercise, Record
from benchmarks.drill.installation import installed
from benchmarks.drill.neighbour import Neighbourhood
from benchmarks.drill.outsiders import OutsideModel
from benchmarks.drill.world import World
from benchmarks.results import HEADING, report, tell

MAX_FAULTS = 1000
ON_TIME_SECONDS = 15
"""From starting the healthy agent's run to its end, with an approval on the way."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--faults", type=int, default=100, help=f"how many, up to {MAX_FAULTS}")
    parser.add_argument("--seed", type=int, default=1, help="fixes their kinds, order and lengths")
    parser.add_argument(
        "--scaled-out",
        action="store_true",
        help="two each of web, worker and beat, on a PostgreSQL and a Redis of the drill's own",
    )


def run(options: Namespace) -> None:
    if options.postgres:
        sys.exit("The drill crashes its database, so it only uses its own. Pass --scaled-out.")
    if not 1 <= options.faults <= MAX_FAULTS:
        sys.exit(f"--faults must be from 1 to {MAX_FAULTS}.")
    # So that a drill which is told to stop leaves no process behind, frozen or not.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder = Path(mkdtemp(prefix="harness-drill-"))
    try:
        evidence, record = drill(
            folder, faults=options.faults, seed=options.seed, scaled_out=options.scaled_out
        )
        problems = _report(evidence, record)
    except Failed as failure:
        problems = [str(failure)]
    except KeyboardInterrupt:
        shutil.rmtree(folder)
        sys.exit("The drill was interrupted.")
    if problems:
        tell("\n".join(problems[:50]))
        sys.exit(f"The drill failed. What the processes logged is in {folder}.")
    shutil.rmtree(folder)


def drill(folder: Path, *, faults: int, seed: int, scaled_out: bool) -> tuple[Evidence, Record]:
    world, neighbourhood = World(Random(seed)), Neighbourhood()
    with (
        world.serving(),
        OutsideModel(world) as model,
        neighbourhood.serving(),
        installed(folder, neighbourhood.environment, scaled_out=scaled_out) as installation,
    ):
        exercise = Exercise(installation, world, model, neighbourhood, seed)
        return exercise.run(faults), exercise.record


def _report(evidence: Evidence, record: Record) -> list[str]:
    """Print the table, and return what went wrong."""
    print(HEADING)
    for kind, times in sorted(record.faults.items()):
        report(f"Faults: {kind}", str(times))
    work = {
        "Events": sum(map(len, evidence.logs.values())),
        "Events acknowledged to clients": len(evidence.acknowledged),
        "Runs": len(evidence.runs),
        "Writes executed": len(evidence.executions),
        "Decisions": len(evidence.events("APPROVAL_DECIDED")),
        "Summaries": len(evidence.events("SUMMARY")),
        "Cards for held calls": len(evidence.cards),
        "Held calls denied": sum(card["status"] == "denied" for card in evidence.cards),
        "Held calls that reached a client": len(evidence.received),
    }
    for measure, count in (work | record.disturbed).items():
        report(measure, f"{count:,}")
    _report_times("Until all are at work again", record.recoveries)
    for when, runs in (("before", record.undisturbed), ("beside", record.beside_neighbour)):
        _report_times(f"Until a notification, {when} the neighbour", [t for t, _ in runs])
        _report_times(f"Until that run ends, {when} the neighbour", [t for _, t in runs])

    late = [seconds for _, seconds in record.beside_neighbour if seconds > ON_TIME_SECONDS]
    found = breaches(evidence) | {
        "Healthy runs that the neighbour made late": [f"A run took {s:.0f} s." for s in late],
        "Errors other than 503 or a lost connection": record.errors,
    }
    for promise, problems in found.items():
        report(promise, str(len(problems)))
    return [problem for problems in found.values() for problem in problems]


def _report_times(measure: str, times: list[float]) -> None:
    if times:
        report(measure, f"{median(times):.1f} s, at most {max(times):.1f} s")
