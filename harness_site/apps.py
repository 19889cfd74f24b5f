"""Registers the jobs and checks that span apps."""

from importlib import import_module

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "harness_site"

    def ready(self) -> None:
        import_module(f"{self.name}.redaction.execute")
        import_module(f"{self.name}.processes.roster")
