"""The console as an ASGI application: Django for HTTP, Channels for sockets."""

import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "harness_site.settings")

application = ProtocolTypeRouter({"http": get_asgi_application()})
