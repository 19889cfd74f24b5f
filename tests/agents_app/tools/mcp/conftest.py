"""MCP servers for agents to reach: the SDK's own, and a faulty one, over each transport."""

import json
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agents_app.tools.mcp.pool import close_connections
from tests.agents_app.tools.mcp.faulty_server import replies
from tests.support.console import eventually

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def no_server_is_left(db):
    yield
    for connection in close_connections("fleet"):
        connection.wait_until_closed()


class NotesOverHttp:
    def __init__(self):
        self.port = 0
        self.headers = []
        self.takes_handshake = True
        self.lost_session_status = 404

    def start(self):
        import uvicorn

        from tests.agents_app.tools.mcp.notes_server import notes_server

        app = notes_server().streamable_http_app()

        async def watched(scope, receive, send):
            if scope["type"] == "http":
                self.headers.append({k.decode(): v.decode() for k, v in scope["headers"]})
                if not self.takes_handshake and "mcp-protocol-version" not in self.headers[-1]:
                    await send({"type": "http.response.start", "status": 400})
                    return await send({"type": "http.response.body"})

            async def with_its_own_status(message):
                is_lost = message.get("status") == 404
                await send(message | {"status": self.lost_session_status} if is_lost else message)

            return await app(scope, receive, with_its_own_status)

        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.reach = f'url = "http://127.0.0.1:{self.port}/mcp"'
        config = uvicorn.Config(watched, log_config=None, timeout_graceful_shutdown=0.1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture
def notes_over_http():
    server = NotesOverHttp()
    server.start()
    yield server
    server.stop()


@pytest.fixture(params=["stdio", "http"])
def notes(request):
    """The start of a table for the SDK's server."""
    if request.param == "http":
        reach = request.getfixturevalue("notes_over_http").reach
    else:
        reach = f"command = {json.dumps([sys.executable, str(HERE / 'notes_server.py')])}"
    return f'\n[[agents.fleet.mcp]]\nname = "notes"\n{reach}\n'


class FaultyProcess:
    def __init__(self, folder):
        self.folder = folder
        self.command = [sys.executable, "-S", str(HERE / "faulty_server.py")]
        self.set()

    def set(self, **options):
        (self.folder / "faults.json").write_text(json.dumps(options))

    def table(self, keys='effect = "write"', name="faulty"):
        return f'\n[[agents.fleet.mcp]]\nname = "{name}"\n{self.reach}\n{keys}\n'

    def agent(self, keys='effect = "write"', own=""):
        """What follows the agent's instructions: its `own` keys, then this server with `keys`."""
        return f'folders = ["{self.folder}"]\n{own}' + self.table(keys)

    @property
    def reach(self):
        return f"command = {json.dumps(self.command)}"

    @property
    def starts(self):
        """The process ids of each start."""
        lines = (self.folder / "starts").read_text().splitlines()
        return [[int(pid) for pid in line.split()] for line in lines]


class FaultyOverHttp(FaultyProcess):
    def __init__(self, folder):
        super().__init__(folder)
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.http.over = threading.Event()
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def reach(self):
        return f'url = "http://127.0.0.1:{self.http.server_port}/mcp"'


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        expects_answer = "id" in request and "method" in request
        self.send_response(200 if expects_answer else 202)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        answers = replies(request, {})
        if expects_answer and not answers:
            self.server.over.wait()
        with suppress(ConnectionError):
            for reply in answers:
                if reply is not ...:
                    event = reply if isinstance(reply, str) else f"data: {json.dumps(reply)}\n\n"
                    self.wfile.write(event.encode())

    def log_message(self, *arguments):
        """Stay quiet."""


@pytest.fixture
def process(tmp_path):
    return FaultyProcess(tmp_path)


@pytest.fixture(params=["stdio", "http"])
def faulty(request, process, tmp_path):
    if request.param == "stdio":
        yield process
        return
    server = FaultyOverHttp(tmp_path)
    yield server
    server.http.over.set()
    server.http.shutdown()
    server.http.server_close()
