"""`harness import`"""

import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.core.management import CommandError

from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.transfer.importing import Note, Outcome, import_file
from sessions_app.transfer.json_file import Broken
from sessions_app.transfer.staging import ImportedSession

if TYPE_CHECKING:
    from rich.progress import Progress


class Command(ConsoleCommand):
    help = "Read transcripts or exported events, and print the names of their sessions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE", help="or - for standard input")

    def handle(self, *, files: list[str], **options: Any) -> None:
        tally: Counter[str] = Counter()
        for name in files:
            try:
                with self._progress_bar() as bar:
                    for outcome in _import(name, bar):
                        self._report(name, outcome, tally, bar)
            except BrokenPipeError:
                raise
            except OSError as error:
                self.tell(f"{name}: {error.strerror}.")
                tally["problems"] += 1

        self.tell(
            f"Added {tally['events']:,} events: {tally['created']:,} new sessions, "
            f"{tally['extended']:,} extended, {tally['unchanged']:,} here already."
        )
        if tally["problems"]:
            raise CommandError(f"Not all was imported: {tally['problems']:,} problem(s), above.")

    def _report(self, file: str, outcome: Outcome, tally: Counter[str], bar: "Progress") -> None:
        if isinstance(outcome, ImportedSession):
            tally.update({outcome.status: 1, "events": outcome.added})
        shares_the_terminal = not isinstance(outcome, ImportedSession) or self.stdout.isatty()
        if shares_the_terminal:
            bar.stop()
        match outcome:
            case ImportedSession():
                self.stdout.write(outcome.name)
            case Note():
                self.tell(f"{file}: {outcome.text} ({outcome.times:,}×)")
            case Broken():
                self.tell(f"{file}, line {outcome.line}: {outcome}")
                tally["problems"] += 1
        bar.start()

    def _progress_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn

        return Progress(
            *(BarColumn(), DownloadColumn(), "{task.fields[stored]:,} events stored"),
            TimeElapsedColumn(),
            console=Console(stderr=True, quiet=not self.stderr.isatty()),
            disable=not self.stderr.isatty(),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )


def _import(name: str, bar: "Progress") -> Iterator[Outcome]:
    path = Path("input" if name == "-" else name)
    with nullcontext(sys.stdin.buffer) if name == "-" else path.open("rb") as file:
        bar.add_task("", total=None if name == "-" else path.stat().st_size or None, stored=0)
        [task] = bar.tasks

        def read(size: int) -> bytes:
            content = file.read(size)
            bar.advance(task.id, len(content))
            return content

        def on_stored(count: int) -> None:
            bar.update(task.id, stored=task.fields["stored"] + count)

        yield from import_file(read, path.name, actor=COMMAND_LINE, on_stored=on_stored)
