"""`harness up`"""

from argparse import ArgumentParser
from socket import socket
from typing import Any

from django.conf import settings

from harness_site import embedded
from harness_site.demo.install import rest_demo, start_demo
from harness_site.demo.stand_in.server import StandIn
from sessions_app.access.credentials import ensure_owner
from sessions_app.access.links import ADDRESS_FILE, sign_in_link
from sessions_app.management.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Run the console, and print a sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
        parser.add_argument(
            "--demo", action="store_true", help="run an agent that manages a simulated GPU fleet"
        )
        parser.add_argument(
            "--demo-model",
            metavar="NAME",
            help="run the demo on a model that you have applied, not on the rule-based stand-in",
        )

    def handle(
        self, *, host: str, port: int, demo: bool, demo_model: str | None, **options: Any
    ) -> None:
        listener = embedded.listen(host, port)
        advice = "Use `harness login` for a link to it, or set HARNESS_HOME to run another."
        with embedded.lock_home(advice):
            self._serve(listener, host, demo, demo_model)

    def _serve(self, listener: socket, host: str, demo: bool, demo_model: str | None) -> None:
        stand_in = StandIn()
        notes = start_demo(stand_in, demo_model) if demo or demo_model else rest_demo(stand_in)
        address = _admit(host, listener.getsockname()[1])
        (settings.HARNESS_HOME / ADDRESS_FILE).write_text(address)
        link = sign_in_link(ensure_owner())

        def announce() -> None:
            self.tell(f"Harness Console is up, with its data in {settings.HARNESS_HOME}.")
            for note in notes:
                self.tell(note)
            self.tell("Press Ctrl-C to stop it. Sign in with this link, which works once:")
            self.stdout.write(link)
            self.stdout.flush()

        embedded.serve(listener, announce)
        embedded.leave()


def _admit(host: str, port: int) -> str:
    """Accept requests that name this host, and return the address to reach it by."""
    if host in ("0.0.0.0", "::", ""):
        if not settings.HARNESS_PUBLIC_URL:
            settings.ALLOWED_HOSTS.append("*")
        return f"http://localhost:{port}"
    name = f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    return f"http://{name}:{port}"
