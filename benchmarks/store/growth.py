"""Times a context and a thread's page on two consoles: one nearly new, one with a long past.

Both logs end in the same thousand events. Each console is a process with a database of its own,
and does one piece of work for each line that it is sent.
"""

import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import ExitStack
from functools import partial

from django.test import Client

from benchmarks.results import report, tell
from benchmarks.store import logs
from benchmarks.store.race import race, timed
from benchmarks.store.talk import Talk
from sessions_app.access.users import add_user
from sessions_app.actions.sessions import open_session
from sessions_app.context.derive import derive_context, request_for
from sessions_app.errors import Conflict
from sessions_app.log.append import CONSOLE
from sessions_app.models import Role, Session

SMALL = 1000
RUNS_TO_A_SUMMARY = 38
"""So many runs nearly fill a context."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=1_000_000, help="in the long log")
    parser.add_argument("--rounds", type=int, default=20, help="of five tries each")
    parser.add_argument("--serve", action="store_true", help=SUPPRESS)


def run(options: Namespace) -> None:
    if options.serve:
        _serve(_grown(options.events))
        return
    tell(f"Writing {options.events:,} events.")
    with ExitStack() as stack:
        small, large = (stack.enter_context(_console(n, options)) for n in (SMALL, options.events))
        for work in ("Context", "Thread page"):
            contenders = {"small": partial(_ask, small, work), "large": partial(_ask, large, work)}
            for warm_up in contenders.values():
                warm_up()
            times = race(contenders, options.rounds, turn=5, budget=float("inf"))
            ratio = times["large"].median / times["small"].median
            report(
                f"{work} at {options.events:,} events",
                f"{times['large']}, {ratio:.2f}x the {times['small']} at {SMALL:,}",
            )


def _console(events: int, options: Namespace) -> subprocess.Popen[str]:
    arguments = ["growth", "--serve", "--events", str(events), "--postgres", options.postgres]
    return subprocess.Popen(
        [sys.executable, "-m", "benchmarks", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _ask(console: subprocess.Popen[str], work: str) -> float:
    assert console.stdin and console.stdout
    print(work, file=console.stdin, flush=True)
    if not (seconds := console.stdout.readline()):
        raise Conflict("One of the two consoles has failed.")
    return float(seconds)


def _grown(events: int) -> Session:
    session, talk = open_session("bench"), Talk()
    logs.brief(session, talk)
    while session.last_seq < events - SMALL:
        logs.summarise(session, talk)
        logs.add_past_runs(session, talk, RUNS_TO_A_SUMMARY)
    talk = Talk(1)
    for _ in range(3):
        logs.summarise(session, talk)
        logs.add_past_runs(session, talk, RUNS_TO_A_SUMMARY)
    return session


def _serve(session: Session) -> None:
    browser = Client(headers={"host": "127.0.0.1"})
    browser.force_login(add_user("reader", Role.OPERATOR, actor=CONSOLE))

    def show_page() -> None:
        if (status := browser.get(session.get_absolute_url()).status_code) != 200:
            raise Conflict(f"The thread's page answered {status}.")

    works = {"Context": lambda: request_for(derive_context(session)), "Thread page": show_page}
    for line in sys.stdin:
        print(timed(works[line.strip()]), flush=True)
