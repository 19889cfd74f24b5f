"""Many agents on one schedule: whether each run happens once, and the CPU that a step takes.

All of them fall due at the same moment. A run is two steps with an HTTP tool call between them. The
CPU is all that the console's processes use, from the first run until no job is left.
"""

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from datetime import datetime, timedelta
from statistics import median

from django.utils import timezone

from agents_app.models import Agent, Run
from benchmarks.live import installation
from benchmarks.live.fleet import make_agents
from benchmarks.live.outside import outside
from benchmarks.results import report, tell
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import read_events


def add_arguments(parser: ArgumentParser) -> None:
    installation.add_arguments(parser)
    parser.add_argument("--agents", type=int, default=100)
    parser.add_argument("--every", type=int, default=15, metavar="SECONDS")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--memories", type=int, default=20, help="of each agent")
    parser.add_argument("--embeddings", default="none", help="as HARNESS_EMBEDDINGS")


def run(options: Namespace) -> None:
    every = timedelta(seconds=options.every)
    with outside() as world:
        first, *agents = make_agents(options.agents + 1, world.url, options.every, options.memories)
        with installation.running(options, HARNESS_EMBEDDINGS=options.embeddings) as console:
            # The first call of a model imports its SDK, which a process does only once.
            installation.settle()
            _keep_schedule([first], every, rounds=1)
            cpu = console.cpu_seconds()
            start = _keep_schedule(agents, every, options.rounds)
            cpu, megabytes = console.cpu_seconds() - cpu, console.megabytes()

    runs = list(Run.objects.filter(agent__in=agents).select_related("session"))
    slots = Counter((run.agent_id, (run.created_at - start) // every) for run in runs)
    wanted = Counter((agent.pk, slot) for agent in agents for slot in range(options.rounds))
    missed, doubled = (wanted - slots).total(), (slots - wanted).total()
    steps = _steps_of(runs)
    tool_calls = sum(world.tool_calls[agent.name] for agent in agents)
    is_whole = all(run.status == Run.Status.DONE for run in runs)
    is_whole &= (len(steps), tool_calls) == (2 * len(runs), len(runs))
    longest = max(
        run.finished_at - run.created_at + (run.created_at - start) % every
        for run in runs
        if run.finished_at
    )

    tell(f"{len(steps)} steps, {tool_calls} tool calls, {megabytes:.0f} MB.")
    tell(f"Up to {world.most_at_once()} model calls were under way at once.")
    report(
        f"{len(agents)} agents every {options.every} s, each model call taking 1 s",
        f"{len(runs)} runs, {missed} missed, {doubled} doubled; "
        f"the last done {longest.total_seconds():.1f} s after it was due"
        + ("" if is_whole else "; **some runs did not do all their work**"),
    )
    report(
        f"CPU per step, at {median(step.estimate for step in steps):,.0f} tokens",
        f"{cpu / len(steps) * 1000:.0f} ms",
    )


def _keep_schedule(agents: list[Agent], every: timedelta, rounds: int) -> datetime:
    """Let each agent's schedule fall due so many times. Return the first time."""
    start = timezone.now()
    scheduled = Agent.objects.filter(pk__in=[agent.pk for agent in agents])
    scheduled.update(next_run_at=start)
    end = start + every * rounds
    while scheduled.filter(next_run_at__lt=end).exists() and timezone.now() < end:
        time.sleep(0.25)
        scheduled.filter(next_run_at__gte=end).update(next_run_at=None)
    scheduled.update(next_run_at=None)
    installation.settle()
    return start


def _steps_of(runs: list[Run]) -> list[ModelCall]:
    events = (event for run in runs for event in read_events(run.session, run_id=run.id))
    return [event.body for event in events if isinstance(event.body, ModelCall)]
