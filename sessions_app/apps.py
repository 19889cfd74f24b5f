"""Registers the app's event types, jobs and request rebuilders, and sets up masking."""

from importlib import import_module

from django.apps import AppConfig
from django.conf import settings

from sessions_app.log.masking import hold_secret, mask_also


class SessionsConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Sessions"

    def ready(self) -> None:
        modules = ("access.audit", "orders", "ratings", "context.summariser", "search.indexing")
        for module in modules:
            import_module(f"{self.name}.{module}")

        hold_secret(settings.SECRET_KEY)
        hold_secret(str(settings.DATABASES["default"].get("PASSWORD") or ""))
        mask_also(
            emails=settings.HARNESS_MASK_EMAILS,
            phones=settings.HARNESS_MASK_PHONES,
            patterns=settings.HARNESS_MASK_PATTERNS,
        )
