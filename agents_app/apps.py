"""Registers the app's event types, jobs and signal receivers."""

from importlib import import_module

from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "agents_app"
    verbose_name = "Agents"

    def ready(self) -> None:
        for module in (
            "analytics.consumer",
            "setup.known_secrets",
            "gateway.request_log",
            "retention",
            "oversight.approvals",
            "receivers",
            "loop.run",
            "triggers.watch",
        ):
            import_module(f"{self.name}.{module}")
