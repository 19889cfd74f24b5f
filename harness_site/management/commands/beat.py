"""`harness beat`"""

from typing import Any

from harness_site.processes.command import PartCommand
from harness_site.processes.scheduler import Scheduler


class Command(PartCommand):
    help = "Keep the schedules of a scaled-out installation, and hand out the work that is due."

    def handle(self, *args: Any, **options: Any) -> None:
        self.run_part(Scheduler(), "Keeping the schedules.")
