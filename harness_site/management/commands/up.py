"""`harness up`"""

from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import connection

from agents_app.models import HeldRequest, Run
from harness_site.demo.install import rest_demo, start_demo
from harness_site.demo.stand_in.server import StandIn
from harness_site.processes.home_lock import lock_home
from harness_site.processes.life import live
from harness_site.processes.scheduler import Scheduler
from harness_site.processes.web import Web
from harness_site.processes.worker import Worker
from sessions_app.access.links import sign_in_link
from sessions_app.access.tokens import ensure_owner
from sessions_app.errors import Conflict
from sessions_app.management.base import ConsoleCommand
from sessions_app.models import Job
from sessions_app.work.leases import revoke_all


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
        if (demo or demo_model) and settings.HARNESS_REDIS_URL:
            raise Conflict(
                "The demo's fleet lives in one process. Unset HARNESS_REDIS_URL.",
                code="demo_needs_one_process",
            )
        web = Web(host, port)
        with lock_home("Use `harness login` for a link to it, or set HARNESS_HOME to run another."):
            self._serve(web, demo, demo_model)

    def _serve(self, web: Web, demo: bool, demo_model: str | None) -> None:
        stand_in = StandIn()
        notes = start_demo(stand_in, demo_model) if demo or demo_model else rest_demo(stand_in)
        web.leave_address()
        link = sign_in_link(ensure_owner())
        if connection.vendor == "sqlite":
            # This process has the data folder to itself, so whoever held a lease is dead.
            revoke_all(Run.objects.all())
            revoke_all(Job.objects.all())
            revoke_all(HeldRequest.objects.all())

        def announce() -> None:
            self.tell(f"Harness Console is up, with its data in {settings.HARNESS_HOME}.")
            for note in notes:
                self.tell(note)
            self.tell("Press Ctrl-C to stop it. Sign in with this link, which works once:")
            self.stdout.write(link)
            self.stdout.flush()

        live([web, Worker(), Scheduler()], announce)
