"""The console as an ASGI application: Django for HTTP, Channels for sockets."""

import os
from typing import Any

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application
from django.core.handlers.asgi import ASGIHandler
from django.core.signals import request_finished
from django.db import connections
from django.dispatch import receiver

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "harness_site.settings")
pages = get_asgi_application()

# These need the apps to be loaded.
from agents_app.gateway.views import PREFIX, Gateway  # noqa: E402
from sessions_app.live.routing import sockets  # noqa: E402

ASKED_BY_ADDRESS = ("/healthz", "/readyz", "/api/v1/metrics")
"""Load balancers and Prometheus name a process by its own address, which no setting lists."""

gateway = Gateway()


@receiver(request_finished, sender=ASGIHandler)
def _close_connections(**details: Any) -> None:
    """Each request has a thread of its own, so nothing would use them again."""
    connections.close_all()


async def http(scope: Any, receive: Any, send: Any) -> None:
    if scope["path"] in ASKED_BY_ADDRESS:
        others = [header for header in scope["headers"] if header[0] != b"host"]
        scope = scope | {"headers": [(b"host", b"localhost"), *others]}
    await (gateway if scope["path"].startswith(PREFIX) else pages)(scope, receive, send)


application = ProtocolTypeRouter({"http": http, "websocket": sockets})
