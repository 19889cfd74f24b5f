"""Registers the app's event types, jobs and request rebuilder."""

from importlib import import_module

from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "memory_app"
    verbose_name = "Memory"

    def ready(self) -> None:
        for module in ("learning.request", "placement.withdrawals", "upkeep"):
            import_module(f"{self.name}.{module}")
