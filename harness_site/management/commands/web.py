"""`harness web`"""

from argparse import ArgumentParser
from typing import Any

from harness_site.processes.command import PartCommand
from harness_site.processes.web import Web


class Command(PartCommand):
    help = "Serve the pages and the API of a scaled-out installation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        web = Web(host, port)
        web.leave_address()
        self.tell("`harness login` prints a sign-in link.")
        self.run_part(web, web.address)
