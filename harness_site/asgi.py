"""The console as an ASGI application: Django for HTTP, Channels for sockets."""

import asyncio
import os
from importlib import import_module
from typing import Any

import django
from channels.routing import ProtocolTypeRouter

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "harness_site.settings")
django.setup(set_prefix=False)

# These need the apps to be loaded.
from agents_app.gateway.views import PREFIXES, Gateway  # noqa: E402
from harness_site.http.handler import Handler  # noqa: E402
from sessions_app.live.routing import sockets  # noqa: E402

ASKED_BY_ADDRESS = ("/healthz", "/readyz", "/api/v1/metrics")
"""Load balancers and Prometheus name a process by its own address, which no setting lists."""

pages, gateway = Handler(), Gateway()


async def http(scope: Any, receive: Any, send: Any) -> None:
    if scope["path"] in ASKED_BY_ADDRESS:
        others = [header for header in scope["headers"] if header[0] != b"host"]
        scope = scope | {"headers": [(b"host", b"localhost"), *others]}
    if scope["path"].rstrip("/") == "/mcp":
        # The SDK takes a second to import, and most consoles never need it.
        mcp = await asyncio.to_thread(import_module, "agents_app.api.mcp")
        await mcp.serve(scope, receive, send)
        return
    await (gateway if scope["path"].startswith(PREFIXES) else pages)(scope, receive, send)


application = ProtocolTypeRouter({"http": http, "websocket": sockets})
