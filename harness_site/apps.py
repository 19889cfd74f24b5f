"""Registers the jobs and checks that span apps."""

from importlib import import_module

from django.apps import AppConfig

from sessions_app import hooks

REGISTERED_ON_IMPORT = (
    "redaction.execute",  # The job `redact`, and its follower.
    "redaction.expiry",  # The job `retention`.
)


class SiteConfig(AppConfig):
    name = "harness_site"

    def ready(self) -> None:
        from harness_site.processes.queues import report_set_aside
        from harness_site.processes.roster import check_command

        for module in REGISTERED_ON_IMPORT:
            import_module(f"{self.name}.{module}")
        hooks.command_starting.connect(check_command)
        hooks.job_set_aside.connect(report_set_aside)
