"""How soon `harness up` answers, and what it uses while its agents are not due."""

import time
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from tempfile import TemporaryDirectory

from django.utils import timezone

from agents_app.models import Agent
from benchmarks.live import installation
from benchmarks.live.fleet import make_agents
from benchmarks.live.installation import Installation
from benchmarks.live.outside import Outside
from benchmarks.results import report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, default=10, help="how long to watch it")


def run(options: Namespace) -> None:
    with TemporaryDirectory(prefix="harness-bench-") as empty:
        began = time.monotonic()
        with installation.started({"HARNESS_HOME": empty, "HARNESS_DATABASE_URL": ""}) as console:
            _report_start("on an empty data folder", began, console)

    with Outside() as world:
        make_agents(10, world.url, every=86_400)
        _watch_it_idle(options)


def _watch_it_idle(options: Namespace) -> None:
    Agent.objects.update(next_run_at=timezone.now() + timedelta(days=1))
    began = time.monotonic()
    with installation.running(options) as console:
        _report_start("with 10 agents", began, console)
        installation.settle()
        cpu = console.cpu_seconds()
        time.sleep(options.seconds)
        share = (console.cpu_seconds() - cpu) / options.seconds
        megabytes = console.megabytes()
    report(
        "Idle embedded process",
        f"{share:.1%} of a core, {megabytes:.0f} MB",
    )


def _report_start(where: str, began: float, console: Installation) -> None:
    seconds = time.monotonic() - began
    figure = f"{seconds:.1f} s, with {console.cpu_seconds():.1f} s of CPU"
    report(f"Ready, {where}", figure)
