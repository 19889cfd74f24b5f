"""Registers the app's event types, jobs and request rebuilders, and sets up masking."""

from importlib import import_module

from django.apps import AppConfig
from django.conf import settings

from sessions_app.log.masking import mask_also


class SessionsConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Sessions"

    def ready(self) -> None:
        for module in (
            "access.audit",
            "archiving.schedule",
            "connections",
            "context.summariser",
            "log.erasure",
            "orders",
            "ratings",
            "search.indexing",
        ):
            import_module(f"{self.name}.{module}")

        import_module(f"{self.name}.own_secrets").hold_those_of_this_process()
        mask_also(
            emails=settings.HARNESS_MASK_EMAILS,
            phones=settings.HARNESS_MASK_PHONES,
            patterns=settings.HARNESS_MASK_PATTERNS,
        )
