"""Runs a benchmark's consoles side by side, each a process with a database of its own.

Such a process does one piece of work for each line that it is sent, and answers with the seconds.
"""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from django.test import Client

from benchmarks.earlier import installed
from benchmarks.store.race import timed
from sessions_app.access.users import add_user
from sessions_app.errors import Conflict
from sessions_app.log.append import CONSOLE
from sessions_app.models import Role


def twin(
    benchmark: str, options: Namespace, commit: str = "", **sizes: int
) -> subprocess.Popen[str]:
    """Start a console of today's code, or of an earlier `commit`."""
    folder = installed(commit) if commit else None
    python = folder / "benchmarks/.venv/bin/python" if folder else sys.executable
    arguments = [benchmark, "--serve", "--postgres", options.postgres]
    arguments += [f"--{name}={size}" for name, size in sizes.items()]
    return subprocess.Popen(
        [python, "-m", "benchmarks", *arguments],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(console: subprocess.Popen[str], work: str) -> float:
    assert console.stdin and console.stdout
    print(work, file=console.stdin, flush=True)
    if not (seconds := console.stdout.readline()):
        raise Conflict("One of the two consoles has failed.")
    return float(seconds)


def serve(do: Callable[[str], object]) -> None:
    for line in sys.stdin:
        print(timed(partial(do, line.strip())), flush=True)


def page_reader() -> Callable[[str], None]:
    browser = Client(headers={"host": "127.0.0.1"})
    browser.force_login(add_user("reader", Role.OPERATOR, actor=CONSOLE))

    def show(address: str) -> None:
        if (status := browser.get(address).status_code) != 200:
            raise Conflict(f"The page {address} answered {status}.")

    return show
