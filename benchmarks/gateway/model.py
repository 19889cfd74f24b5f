"""A model that reads nothing and streams at once, so that what is timed is the proxy before it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tests.support.model_dialects import DIALECTS
from tests.support.model_server import say, server_sent

CHUNKS = 200
CHUNK_CHARS = 5


class Model(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.streams: dict[str, list[bytes]] = {}

    def will_say(self, path: str, text: str) -> None:
        """Write the stream for that route now, while no clock runs."""
        asked = {"model": "scripted", "stream_options": {"include_usage": True}}
        dialect: Any = DIALECTS[path]
        events = dialect.events(asked, say(text, chunk_size=CHUNK_CHARS), (1000, CHUNKS))
        self.streams[path] = [*(server_sent(event).encode() for event in events), b""]

    def handle_error(self, *arguments: Any) -> None:
        """Say nothing, since the proxies are killed with their connections open."""


@contextmanager
def model_server() -> Iterator[Model]:
    with Model() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in self.server.streams[self.path.partition("?")[0]]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *arguments: Any) -> None:
        pass
