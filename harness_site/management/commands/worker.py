"""`harness worker`"""

from argparse import ArgumentParser
from typing import Any

from harness_site.demo.install import pause_demo
from harness_site.processes.command import PartCommand
from harness_site.processes.worker import Worker
from sessions_app.errors import Invalid
from sessions_app.work.dispatch import QUEUES


class Command(PartCommand):
    help = "Run the agents and background jobs of a scaled-out installation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--queues", nargs="+", default=QUEUES, help=f"some of {','.join(QUEUES)}; default: all"
        )

    def handle(self, *, queues: list[str], **options: Any) -> None:
        named = {name.strip() for name in ",".join(queues).split(",")}
        if unknown := named - set(QUEUES):
            raise Invalid(f"There is no queue {min(unknown)!r}. Use {', '.join(QUEUES)}.")
        if pause_demo():
            self.tell("The demo's agent is paused: it runs only under `harness up --demo`.")
        chosen = [queue for queue in QUEUES if queue in named]
        self.run_part(Worker(chosen), f"Working on {', '.join(chosen)}.")
