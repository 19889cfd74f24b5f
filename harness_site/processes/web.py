"""The service that serves pages, sockets, the API and the gateway."""

import asyncio
import errno
import socket
import threading
import time

from django.conf import settings

from sessions_app.access.links import ADDRESS_FILE
from sessions_app.errors import Conflict


class Web:
    roles = ("web",)

    def __init__(self, host: str, port: int) -> None:
        """Bind the port at once, so that one which is taken is known before anything starts."""
        self._listener = _listen(host, port)
        bound, port = self._listener.getsockname()[:2]
        self.address = _allow_host(host, port)

        # Not at the top, since importing Daphne installs Twisted's reactor.
        from harness_site.asgi import application
        from harness_site.http.server import Server

        interface = bound.replace(":", r"\:")
        self._server = Server(
            application,
            endpoints=[f"tcp:port={port}:interface={interface}:backlog=512"],
            signal_handlers=False,
            # Django ends a request whose client has left. After this, Daphne cancels even the
            # cleaning up, and the pool never gets that request's connection back.
            application_close_timeout=3600,
            request_buffer_size=256 * 1024,
        )

    def leave_address(self) -> None:
        """Write the address to the data folder, for the links that commands and workers make."""
        (settings.HARNESS_HOME / ADDRESS_FILE).write_text(self.address)

    def run(self, ready: threading.Event) -> None:
        self._listener.close()
        self._server.ready_callable = lambda: asyncio.get_event_loop().call_soon(ready.set)
        self._server.run()

    def wind_down(self) -> None:
        self._server.stop_accepting()
        time.sleep(0.1)  # For a request that was accepted just now to arrive.
        while self._server.is_answering():
            time.sleep(0.05)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Conflict(
                f"Port {port} is already in use. Choose another with --port.", code="port_in_use"
            ) from None
        raise Conflict(
            f"Cannot listen on {host} port {port}: {error}.", code="cannot_listen"
        ) from None


def _allow_host(host: str, port: int) -> str:
    """Accept requests that name this host, and return the address to reach it by."""
    if host in ("0.0.0.0", "::", ""):
        if not settings.HARNESS_PUBLIC_URL:
            settings.ALLOWED_HOSTS.append("*")
        return f"http://localhost:{port}"
    name = f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    return f"http://{name}:{port}"
