"""`harness memories export` and `harness memories import`"""

import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from memory_app.models import Memory
from memory_app.scopes import checked_scope
from memory_app.transfer import MemoryLine, export_lines, import_lines, read_lines
from sessions_app.errors import Invalid
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand


class Command(ConsoleCommand):
    help = "Export or import long-term memories as JSON Lines."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        export = actions.add_parser("export", help="write memories to standard output")
        export.add_argument("scopes", nargs="*", metavar="SCOPE", help="by default, all")
        read = actions.add_parser("import", help="add the memories of a file, all or nothing")
        read.add_argument("file", metavar="FILE", help="or - for standard input")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] == "export":
            self._export([checked_scope(scope) for scope in options["scopes"]])
            return
        done = import_lines(_read(options["file"]), actor=COMMAND_LINE)
        self.stdout.write(f"Added: {done.added:,}. Here already: {done.skipped:,}.")
        if done.unlinked_sources:
            self.tell(f"Source events that are not in this console: {done.unlinked_sources:,}.")

    def _export(self, scopes: list[str]) -> None:
        chosen = Memory.objects.filter(scope__name__in=scopes) if scopes else Memory.objects.all()
        for line in export_lines(chosen, actor=COMMAND_LINE):
            self.stdout.write(line)


def _read(name: str) -> list[MemoryLine]:
    if name == "-":
        return read_lines(sys.stdin.buffer)
    try:
        with Path(name).open("rb") as file:
            return read_lines(file)
    except OSError as error:
        raise Invalid(f"Cannot read {name}: {error.strerror}.") from None
