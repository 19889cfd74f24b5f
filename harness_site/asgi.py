"""The console as an ASGI application: Django for HTTP, Channels for sockets."""

import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "harness_site.settings")
pages = get_asgi_application()

from sessions_app.live.routing import sockets  # noqa: E402  (It needs the apps to be loaded.)

application = ProtocolTypeRouter({"http": pages, "websocket": sockets})
