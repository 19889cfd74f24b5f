"""Many agents on one schedule: whether each run happens once, and the CPU that a step takes.

All of them fall due at the same moment. A run is two steps with an HTTP tool call between them. The
CPU is all that the console's processes use, from the first run until no job is left.
"""

import threading
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from statistics import median

from django.utils import timezone

from agents_app.loop.memory import MemoryConsumer
from agents_app.models import Agent, Run
from benchmarks.live import installation
from benchmarks.live.fleet import make_agents
from benchmarks.live.installation import Installation
from benchmarks.live.outside import Outside
from benchmarks.results import percentile, report, tell
from benchmarks.store.race import timed
from memory_app.models import Cursor
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import read_events
from sessions_app.models import Role
from sessions_app.work.jobs import enqueue


def add_arguments(parser: ArgumentParser) -> None:
    installation.add_arguments(parser)
    parser.add_argument("--agents", type=int, default=100)
    parser.add_argument("--every", type=int, default=15, metavar="SECONDS")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--memories", type=int, default=20, help="of each agent")
    parser.add_argument("--embeddings", default="none", help="as HARNESS_EMBEDDINGS")
    parser.add_argument("--workers", default="", help="as HARNESS_WORKERS")
    parser.add_argument("--page", metavar="PATH", help="to load meanwhile, which adds to the CPU")
    parser.add_argument(
        "--backlog", type=int, default=0, metavar="SESSIONS", help="to extract memories from"
    )


def run(options: Namespace) -> None:
    every = timedelta(seconds=options.every)
    with Outside() as world:
        how_many = 1 + options.agents + options.backlog
        first, *others = make_agents(how_many, world.url, options.every, options.memories)
        agents, unread = others[: options.agents], others[options.agents :]
        workers = {"HARNESS_WORKERS": options.workers} if options.workers else {}
        with installation.running(
            options, HARNESS_EMBEDDINGS=options.embeddings, **workers
        ) as console:
            installation.settle()
            _keep_schedule([first], every, rounds=1)  # A process's first run loads modules.
            with _timing_page(console, options.page):
                cpu = console.cpu_seconds()
                _queue_extraction(unread)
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


@contextmanager
def _timing_page(console: Installation, path: str | None) -> Iterator[None]:
    """Load a page again and again, as one person would, and report how long it took."""
    if not path:
        yield
        return
    load = partial(console.load, path, installation.sign_in("onlooker", Role.OPERATOR))
    load()  # The first time compiles its templates.
    finished = threading.Event()

    def keep_loading() -> list[float]:
        seconds = [timed(load)]
        while not finished.wait(0.25):
            seconds.append(timed(load))
        return seconds

    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(keep_loading)
        try:
            yield
        finally:
            finished.set()
    p50, p95 = (percentile(loading.result(), rank) * 1000 for rank in (50, 95))
    report(f"The page {path}, meanwhile", f"p50 {p50:.0f} ms, p95 {p95:.0f} ms")


def _queue_extraction(agents: list[Agent]) -> None:
    """Have their whole logs read for memories now, by jobs that each wait for the model."""
    sessions = [agent.main_session for agent in agents]
    Cursor.objects.filter(session__in=sessions).delete()
    for session in sessions:
        Cursor.objects.create(session=session, hurry_through=session.last_seq)
        enqueue(MemoryConsumer.kind, session.pk)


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
