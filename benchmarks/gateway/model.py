"""A model that reads nothing and streams at once, so that what is timed is the proxy before it."""

from typing import Any

from benchmarks import loopback
from tests.support.model_dialects import DIALECTS
from tests.support.model_server import say, server_sent

CHUNKS = 200
CHUNK_CHARS = 5


class Model(loopback.Server):
    def __init__(self) -> None:
        super().__init__(_Handler)
        self.streams: dict[str, list[bytes]] = {}

    def will_say(self, path: str, text: str) -> None:
        """Write the stream for that route now, while no clock runs."""
        asked = {"model": "scripted", "stream_options": {"include_usage": True}}
        dialect: Any = DIALECTS[path]
        events = dialect.events(asked, say(text, chunk_size=CHUNK_CHARS), (1000, CHUNKS))
        self.streams[path] = [*(server_sent(event).encode() for event in events), b""]


class _Handler(loopback.Handler):
    server: Model

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in self.server.streams[self.path.partition("?")[0]]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
