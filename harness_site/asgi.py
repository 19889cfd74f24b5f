"""The console as an ASGI application: Django for HTTP, Channels for sockets."""

import os
from typing import Any

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "harness_site.settings")
pages = get_asgi_application()

# These need the apps to be loaded.
from agents_app.gateway.views import PREFIX, Gateway  # noqa: E402
from sessions_app.live.routing import sockets  # noqa: E402

gateway = Gateway()


async def http(scope: Any, receive: Any, send: Any) -> None:
    await (gateway if scope["path"].startswith(PREFIX) else pages)(scope, receive, send)


application = ProtocolTypeRouter({"http": http, "websocket": sockets})
