"""Runs one benchmark on a throwaway console or, given no name, all of those in the table.

A benchmark is a module with `add_arguments(parser)` and `run(options)`, named in `BENCHMARKS`.
"""

import subprocess
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from benchmarks.console import throwaway_console
from benchmarks.earlier import compare
from benchmarks.results import HEADING
from sessions_app.errors import Refusal

TABLE = {
    "append": ("store.append", "One durable append, beside the peers."),
    "batch": ("store.batch", "Batched appends: SQLite, PostgreSQL and HTTP."),
    "context": ("store.context", "Building a full context, beside the peers' reads."),
    "gateway": ("gateway.overhead", "What the gateway adds to a call, beside LiteLLM."),
    "growth": ("store.growth", "A context and a thread's page, at a million events."),
    "viewers": ("live.viewers", "How soon a commit reaches 200 open pages."),
    "agents": ("live.agents", "Whether 100 agents keep their schedule, and the CPU of a step."),
    "idle": ("live.idle", "Start-up time, and what an idle console uses."),
    "transfer": ("store.transfer", "Import, export and verify, at ten times the size."),
}
BENCHMARKS = TABLE | {
    "archive": ("archive", "How fast, and how small, imported transcripts are archived."),
    "drill": ("drill.command", "Whether anything is lost or doubled while processes fail."),
    "holds": ("live.holds", "What 500 requests cost while they wait for a person."),
    "history-search": ("history_search", "How much of LoCoMo's evidence history search finds."),
    "import-size": ("store.import_size", "Importing a 200 MB session file, and a tenth of it."),
    "memory-languages": ("memory_languages", "How well memory search does in five languages."),
    "memory-recall": ("memory_recall", "How much of LoCoMo's evidence memory search finds."),
    "memory-scale": ("memory_scale", "Search time and memory use with many memories."),
    "review-ranking": ("review_ranking", "How well attention ranks conversations that failed."),
    "review-scale": ("review_scale", "The Sessions page at 100,000 sessions, in each order."),
    "scaling": ("scaling", "Ingest and gateway calls on PostgreSQL, by the number of processes."),
    "search-everywhere": ("search_everywhere", "Search across 2,000 sessions, a million events."),
    "search-scale": ("search_scale", "How search time changes as other sessions grow."),
    "soak": ("soak.command", "Whether a month of use makes a console slower or larger."),
    "streams": ("live.streams", "The CPU of a streamed reply, with and without gathering."),
    "threads": ("store.threads", "100 threads on SQLite, with and without taking turns."),
}


def main() -> None:
    comparing = ArgumentParser(add_help=False, allow_abbrev=False)
    comparing.add_argument("--against", metavar="COMMIT", help="also run that commit's benchmark")
    comparing.add_argument("--repeats", type=int, default=2, help="of each side, with --against")
    wanted, arguments = comparing.parse_known_args()
    if not (arguments and arguments[0] in BENCHMARKS):
        listing = "\n".join(f"  {name:<19}{summary}" for name, (_, summary) in BENCHMARKS.items())
        ArgumentParser(
            prog="python -m benchmarks",
            usage="%(prog)s [NAME [OPTION ...]] [--against COMMIT]",
            description=f"With no name, runs {', '.join(TABLE)}.\n\n{listing}",
            formatter_class=RawDescriptionHelpFormatter,
            parents=[comparing],
        ).parse_args()
    if wanted.against:
        compare(arguments, wanted.against, wanted.repeats)
    elif arguments:
        _run(arguments[0], arguments[1:])
    else:
        _run_table()


def _run(name: str, arguments: list[str]) -> None:
    path, summary = BENCHMARKS[name]
    shared = ArgumentParser(add_help=False, allow_abbrev=False)
    shared.add_argument(
        "--postgres", default="", metavar="URL", help="use a temporary database on this server"
    )
    # A benchmark imports models, so the console comes first.
    with throwaway_console(shared.parse_known_args(arguments)[0].postgres):
        module = import_module(f"benchmarks.{path}")
        parser = ArgumentParser(
            f"python -m benchmarks {name}", None, summary, parents=[shared], allow_abbrev=False
        )
        module.add_arguments(parser)
        module.run(parser.parse_args(arguments))


def _run_table() -> None:
    """Each in a process of its own, so that none inherits another's database or memory."""
    print(HEADING, flush=True)
    failed = [name for name in TABLE if subprocess.call([sys.executable, "-m", "benchmarks", name])]
    if failed:
        sys.exit(f"These did not finish: {', '.join(failed)}.")


if __name__ == "__main__":
    try:
        main()
    except (Refusal, ImproperlyConfigured, DatabaseError) as error:
        sys.exit(f"The benchmark cannot run: {error}")
