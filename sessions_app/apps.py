"""Registers the app's event types, jobs and request rebuilders, and sets up masking."""

from importlib import import_module

from django.apps import AppConfig
from django.conf import settings

from sessions_app.masking.mask import mask_also


class SessionsConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Sessions"

    def ready(self) -> None:
        for module in (
            "log.audit",
            "archiving.schedule",
            "llm.connections",
            "context.summariser",
            "log.erasure",
            "actions.orders",
            "actions.ratings",
            "search.indexing",
        ):
            import_module(f"{self.name}.{module}")

        import_module(f"{self.name}.masking.known_secrets").register_process_secrets()
        mask_also(
            emails=settings.HARNESS_MASK_EMAILS,
            phones=settings.HARNESS_MASK_PHONES,
            patterns=settings.HARNESS_MASK_PATTERNS,
        )
