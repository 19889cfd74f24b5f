"""Times a context and a thread's page on two consoles: one nearly new, one with a long past.

Both logs end in the same thousand events.
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from benchmarks.results import report, tell
from benchmarks.store import logs
from benchmarks.store.race import race
from benchmarks.store.talk import Talk
from benchmarks.store.twins import ask, page_reader, serve, twin
from sessions_app.actions.sessions import open_session
from sessions_app.context.derive import derive_context, request_for
from sessions_app.models import Session

SMALL = 1000
RUNS_TO_A_SUMMARY = 38
"""So many runs nearly fill a context."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=1_000_000, help="in the long log")
    parser.add_argument("--rounds", type=int, default=20, help="of five tries each")
    parser.add_argument(
        "--beside", default="", metavar="COMMIT", help="keep the short log on that commit's console"
    )
    parser.add_argument("--serve", action="store_true", help=SUPPRESS)


def run(options: Namespace) -> None:
    if options.serve:
        _serve(_grown(options.events))
        return
    tell(f"Writing {options.events:,} events.")
    with ExitStack() as stack:
        small = stack.enter_context(twin("growth", options, options.beside, events=SMALL))
        large = stack.enter_context(twin("growth", options, events=options.events))
        for work in ("Context", "Thread page"):
            contenders = {"small": partial(ask, small, work), "large": partial(ask, large, work)}
            for warm_up in contenders.values():
                warm_up()
            times = race(contenders, options.rounds, turn=5, budget=float("inf"))
            ratio = times["large"].median / times["small"].median
            report(
                f"{work} at {options.events:,} events",
                f"{times['large']}, {ratio:.2f}x the {times['small']} at {SMALL:,}"
                + (options.beside and f" on {options.beside}"),
            )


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
    works: dict[str, Callable[[], object]] = {
        "Context": lambda: request_for(derive_context(session)),
        "Thread page": partial(page_reader(), session.get_absolute_url()),
    }
    serve(lambda work: works[work]())
