"""Registers the app's event types, jobs, rebuilders and log consumer, and sets up masking."""

from importlib import import_module

from django.apps import AppConfig
from django.conf import settings

from sessions_app.masking.mask import mask_also

REGISTERED_ON_IMPORT = (
    "log.payloads",  # Event types.
    "log.audit",  # An event type.
    "actions.ratings",  # An event type.
    "actions.labels",  # Event types.
    "review.consumer",  # The job `session-stats-again`.
    "context.summariser",  # A request rebuilder.
    "llm.connections",  # A source of secrets to mask.
    "access.sso",  # A source of secrets to mask.
    "actions.orders",  # The job `expire-orders`.
    "archiving.schedule",  # The job `archive`.
    "log.erasure",  # The job `purge`.
)


class SessionsConfig(AppConfig):
    name = "sessions_app"
    verbose_name = "Sessions"

    def ready(self) -> None:
        from sessions_app.review.consumer import StatsConsumer
        from sessions_app.search.indexing import SearchConsumer
        from sessions_app.work import consumers

        for module in REGISTERED_ON_IMPORT:
            import_module(f"{self.name}.{module}")
        consumers.register(SearchConsumer(), StatsConsumer())

        import_module(f"{self.name}.masking.known_secrets").register_process_secrets()
        mask_also(
            emails=settings.HARNESS_MASK_EMAILS,
            phones=settings.HARNESS_MASK_PHONES,
            patterns=settings.HARNESS_MASK_PATTERNS,
        )
