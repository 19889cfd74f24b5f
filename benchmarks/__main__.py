"""Runs one benchmark on a throwaway console.

A benchmark is a module here with `add_arguments(parser)` and `run(options)`, named in `BENCHMARKS`.
"""

import sys
from argparse import ArgumentParser
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from benchmarks.console import throwaway_console
from sessions_app.errors import Refusal

BENCHMARKS = {
    "archive": "How fast, and how small, imported transcripts are archived.",
    "history-search": "How much of LoCoMo's evidence history search finds.",
    "memory-recall": "How much of LoCoMo's evidence memory search finds.",
    "memory-scale": "Search time and memory use with many memories.",
    "search-scale": "How search time changes as other sessions grow.",
}


def main() -> None:
    shared = ArgumentParser(add_help=False, allow_abbrev=False)
    shared.add_argument(
        "--postgres", default="", metavar="URL", help="use a temporary database on this server"
    )
    parser = ArgumentParser(prog="python -m benchmarks", parents=[shared], allow_abbrev=False)
    subcommands = parser.add_subparsers(dest="name")

    # A benchmark imports models, so the console comes first.
    with throwaway_console(shared.parse_known_args()[0].postgres):
        for name, summary in BENCHMARKS.items():
            module = import_module(f"benchmarks.{name.replace('-', '_')}")
            subcommand = subcommands.add_parser(name, help=summary, parents=[shared])
            subcommand.set_defaults(run=module.run)
            module.add_arguments(subcommand)
        options = parser.parse_args()
        if options.name:
            options.run(options)
        else:
            parser.print_help()


if __name__ == "__main__":
    try:
        main()
    except (Refusal, ImproperlyConfigured, DatabaseError) as error:
        sys.exit(f"The benchmark cannot run: {error}")
