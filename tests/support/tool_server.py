"""A real HTTP API for agents to call."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    target: str
    headers: dict
    body: object


class ToolServer:
    """`answers` maps a path to JSON, text, `(status, body[, headers])`, or a request's function.

    An answer of `...` closes the connection without a word. Any other path answers `{"ok": true}`.
    """

    def __init__(self):
        self.answers = {}
        self.received = []

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.tools = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()

    def hits(self, prefix):
        return [request for request in self.received if request.target.startswith(prefix)]

    @property
    def fleet(self):
        """Agent-file tables for a read tool, a write tool and a destructive one."""
        return f"""
[[agents.fleet.tools]]
name = "get_status"
url = "{self.url}/status"
method = "GET"

[[agents.fleet.tools]]
name = "stop_instance"
url = "{self.url}/stop/{{id}}"

[[agents.fleet.tools]]
name = "delete_volume"
url = "{self.url}/volumes/{{id}}"
method = "DELETE"
"""


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(content) if content else None
        self.server.tools.received.append(
            request := Received(self.command, self.path, headers, body)
        )

        answer = self.server.tools.answers.get(self.path.partition("?")[0], {"ok": True})
        answer = answer(request) if callable(answer) else answer
        if answer is ...:
            return
        status, body, *extra = answer if isinstance(answer, tuple) else (200, answer)
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        content = text if isinstance(text, bytes) else text.encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **dict(*extra)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        """Stay quiet: the requests are on record."""
