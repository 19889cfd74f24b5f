"""`harness cases`: exports an agent's cases to a file, and imports them."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from agents_app.pages.cases import in_words
from agents_app.rehearsal.case_file import export_cases, import_cases, read_case_file
from agents_app.runs.queue import find_agent
from sessions_app.management.base import COMMAND_LINE, ConsoleCommand


class Command(ConsoleCommand):
    help = "Export an agent's cases to a JSON file, or import them from one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=("export", "import"))
        parser.add_argument("name", metavar="AGENT")
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, action: str, name: str, file: Path, **options: Any) -> None:
        agent = find_agent(name)
        if action == "export":
            file.write_text(export_cases(agent, actor=COMMAND_LINE), encoding="utf-8")
            self.stdout.write(f"{agent.cases.count()} exported.")
        else:
            with file.open("rb") as opened:
                cases = read_case_file(opened)
            self.stdout.write(f"{in_words(import_cases(agent, cases, actor=COMMAND_LINE))}.")
