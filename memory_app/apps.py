"""Registers the app's event types, jobs and request rebuilder."""

from importlib import import_module

from django.apps import AppConfig

REGISTERED_ON_IMPORT = (
    "events",  # Event types.
    "learning.request",  # A request rebuilder.
    "placement.withdrawals",  # The job `tell-holders`.
    "upkeep",  # The jobs `embed-memories` and `memory-upkeep`.
)


class MemoryConfig(AppConfig):
    name = "memory_app"
    verbose_name = "Memory"

    def ready(self) -> None:
        for module in REGISTERED_ON_IMPORT:
            import_module(f"{self.name}.{module}")
