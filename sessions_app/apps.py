"""Registers the app's event types, jobs and request rebuilders."""

from importlib import import_module

from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Sessions"

    def ready(self) -> None:
        for module in ("orders", "ratings", "context.summariser", "search.indexing"):
            import_module(f"{self.name}.{module}")
