"""Django's handler for pages and the API, spared what would cost more than most views do."""

from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.core.signals import request_finished
from django.db import connection
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase


class Handler(ASGIHandler):
    """Runs middleware and view in one thread. Django would switch twice for each middleware."""

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await sync_to_async(self.get_response)(request)


@receiver(request_finished, sender=Handler)
def _release_connection(**details: Any) -> None:
    """Release the database connection of a request's thread, which ends with the request."""
    if connection.vendor == "sqlite":
        connection.set_aside()  # type: ignore[attr-defined]
    else:
        connection.close()
