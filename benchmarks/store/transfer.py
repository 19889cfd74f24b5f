"""Runs `harness export`, `import` and `verify` on some logs, and on logs ten times as long."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.live.installation import HARNESS
from benchmarks.results import report
from benchmarks.store import logs
from benchmarks.store.talk import Talk
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Invalid

# A child's peak memory starts from its parent's, so the parent has to be small.
MEASURING = """
import resource, subprocess, sys
with open(sys.argv[1], "wb") as output:
    done = subprocess.run(sys.argv[2:], stdout=output, stderr=subprocess.PIPE, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
sys.exit(done.stderr if done.returncode else 0)
"""


class Cost(NamedTuple):
    seconds: float
    """Of CPU, which is steady enough for the cost of starting to be taken off."""
    megabytes: float


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=10_000, help="at the smaller size")


def run(options: Namespace) -> None:
    if options.postgres:
        raise Invalid("This benchmark makes consoles of its own, on SQLite.")
    sizes = 0, options.events, 10 * options.events
    # The short ones are near the noise in the cost of starting, so they are tried several times.
    starting, small, large = map(_median_costs, sizes, (3, 3, 1))
    for command, (overhead, _) in starting.items():
        before, after = small[command], large[command]
        short, long = before.seconds - overhead, after.seconds - overhead
        report(
            f"{command.capitalize()}, {sizes[1]:,} then {sizes[2]:,} events",
            f"{short:.1f} s then {long:.1f} s of CPU, after {overhead:.1f} s to start; "
            f"{before.megabytes:.0f} MB then {after.megabytes:.0f} MB",
        )


def _median_costs(events: int, tries: int) -> dict[str, Cost]:
    names = _write_sessions(events)
    trips = [_round_trip(names) for _ in range(tries)]
    return {command: sorted(trip[command] for trip in trips)[tries // 2] for command in trips[0]}


def _round_trip(names: list[str]) -> dict[str, Cost]:
    """What is exported from this console is imported into a new one, and verified there."""
    with TemporaryDirectory(prefix="harness-bench-") as folder:
        file, home = str(Path(folder, "export.jsonl")), str(Path(folder, "home"))
        cost_of(home, "verify")  # Makes the database.
        return {
            "export": cost_of(os.environ["HARNESS_HOME"], "export", *names, output=file),
            "import": cost_of(home, "import", file),
            "verify": cost_of(home, "verify"),
        }


def _write_sessions(events: int) -> list[str]:
    """Fill the log. A tenth of it is an agent's, whose requests `verify` has to rebuild."""
    talk = Talk()
    agent, conversation = open_session(f"agent-{events}"), open_session(f"conversation-{events}")
    logs.brief(agent, talk)
    while agent.last_seq < events // 10:
        # Early, so that requests are as large in the short log as in the long one.
        if logs.add_run(agent, talk) > logs.FULL_CONTEXT // 2:
            logs.summarise(agent, talk)
    logs.converse(conversation, islice(talk.messages(), max(0, events - agent.last_seq)))
    return [agent.name, conversation.name]


def cost_of(home: str, *arguments: str, output: str = os.devnull) -> Cost:
    """Run `harness` with these arguments on a data folder, and return what it used."""
    environment = os.environ | {"HARNESS_HOME": home}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start compiles the project anew.
    command = [sys.executable, "-c", MEASURING, output, str(HARNESS), *arguments]
    return Cost(*map(float, subprocess.check_output(command, env=environment).split()))
