"""`harness import`"""

import shutil
import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from django.core.management import CommandError

from sessions_app import hooks
from sessions_app.errors import Refusal
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand
from sessions_app.transfer.importing import Note, Outcome, import_files
from sessions_app.transfer.json_file import Broken
from sessions_app.transfer.sources import Sources, in_file, in_folder
from sessions_app.transfer.staging import ImportedSession

if TYPE_CHECKING:
    from rich.progress import Progress


class Command(ConsoleCommand):
    help = "Read transcripts or exported events, and print the names of their sessions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files",
            nargs="+",
            metavar="FILE",
            help="a file, a folder or a zip; or - for standard input",
        )
        parser.add_argument(
            "--agent", default="", help="file them as this external agent's history"
        )

    def handle(self, *, files: list[str], agent: str = "", **options: Any) -> None:
        if agent:
            hooks.check_history(agent=agent)
        tally: Counter[str] = Counter()
        for name in files:
            try:
                with self._progress_bar() as bar:
                    for outcome in _import(name, agent, bar):
                        self._report(name, outcome, tally, bar)
            except BrokenPipeError:
                raise
            except OSError as error:
                self.tell(f"{name}: {error.strerror}.")
                tally["problems"] += 1
            except Refusal as refusal:
                self.tell(f"{name}: {refusal}")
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
                file = f"{file.rstrip('/')}/{outcome.file}" if outcome.file else file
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


def _import(name: str, agent: str, bar: "Progress") -> Iterator[Outcome]:
    with _sources(name) as sources:
        bar.add_task("", total=sum(source.size for source in sources.files) or None, stored=0)
        [task] = bar.tasks
        yield from import_files(
            sources,
            actor=COMMAND_LINE,
            agent=agent,
            on_read=partial(bar.advance, task.id),
            on_stored=lambda count: bar.update(task.id, stored=task.fields["stored"] + count),
        )


@contextmanager
def _sources(name: str) -> Iterator[Sources]:
    path = Path("input" if name == "-" else name)
    if name != "-" and path.is_dir():
        yield in_folder(path)
        return
    with ExitStack() as stack:
        file = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
        if name == "-" or not file.seekable():  # A zip is read from its end.
            pipe, file = file, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        yield in_file(file, path.name)
