"""A scripted model on a real loopback HTTP server, which refuses illegal requests as providers do.

with ModelServer() as server:
    server.script(call("get_status"), say("All is well."))
    ...  # OpenAI's protocols are at server.url + "/v1", Anthropic Messages at server.url.
    assert server.violations == []
"""

import itertools
import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_answers import Failure, call, calls, fail, interleaved, say, stream, think
from tests.support.model_dialects import DIALECTS
from tests.support.model_rules import (
    alternation_violations,
    anthropic_violations,
    openai_violations,
    responses_violations,
)
from tests.support.model_tokens import count_text, default_counter
from tests.support.providers import PROVIDERS

__all__ = [
    "ModelServer",
    "alternation_violations",
    "anthropic_violations",
    "call",
    "calls",
    "count_text",
    "default_counter",
    "fail",
    "interleaved",
    "openai_violations",
    "responses_violations",
    "say",
    "stream",
    "think",
]


class ModelServer:
    """An exception in a scripted callable is raised again when the `with` block ends."""

    def __init__(self, window=None, count=default_counter, provider=None):
        self.provider = provider and PROVIDERS[provider]
        """The provider that it imitates, on top of the protocols' own rules."""
        self.window = window
        self.count = count
        self.respond = lambda body: say("Nothing to do.")
        self.is_unscripted = lambda body: False
        """Picks the requests that go to `respond`, whatever is left of the script."""
        self.documents = {}
        """What a GET of each path answers: JSON, or `(status, JSON)`."""
        self.fetched = []
        """The path and headers of each GET."""
        self.requests = []
        self.headers = []
        """One dict per request, with names in lower case."""
        self.violations = []
        self.hung_up = threading.Event()
        """Set when a client leaves before its answer is complete."""
        self._answers = deque()
        self._errors = []
        self._sockets = set()
        self._call_numbers = itertools.count(1)
        self._lock = threading.Lock()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()
        # A kept-alive connection would go on answering for whoever gets this port next.
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def script(self, *answers):
        """Queue answers. One may be a callable(body), which runs inside the request."""
        self._answers.extend(answers)

    def _answer(self, dialect, body, headers):
        with self._lock:
            self.headers.append(headers)
            self.requests.append(body)
            own = self.provider.violations(body, headers) if self.provider else []
            if broken := dialect.violations(body) + own:
                self.violations += broken
                return fail(400, "; ".join(broken), type="invalid_request_error")
            if self.window is not None and (tokens := self.count(body)) > self.window:
                worded = self.provider and self.provider.overflow(tokens, self.window)
                return worded or dialect.overflow(tokens, self.window)
            is_scripted = self._answers and not self.is_unscripted(body)
            answer = self._answers.popleft() if is_scripted else self.respond
        while callable(answer):
            answer = answer(body)
        if isinstance(answer, Failure):
            return answer
        return replace(answer, calls=tuple(map(self._with_id, answer.calls)))

    def _with_id(self, scripted):
        if scripted.id is not None:
            return scripted
        return replace(scripted, id=f"provider_{next(self._call_numbers)}")

    def _usage(self, body, answer):
        if not answer.usage or isinstance(answer.usage, tuple):
            return answer.usage or None
        written = [answer.reasoning, answer.text, *(c.name + c.arguments for c in answer.calls)]
        read = self.count(body) if answer.usage is True else answer.usage
        return read, sum(map(count_text, written))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        model = self.server.model
        model._sockets.add(self.connection)
        try:
            super().handle()
        except ConnectionError:
            model.hung_up.set()
        except Exception as error:
            model._errors.append(error)
        finally:
            model._sockets.discard(self.connection)

    def do_GET(self):
        model, path = self.server.model, self.path.partition("?")[0]
        model.fetched.append((path, {name.lower(): value for name, value in self.headers.items()}))
        found = model.documents.get(path, (404, "404 page not found"))
        self.send_document(*(found if isinstance(found, tuple) else (200, found)))

    def do_POST(self):
        model = self.server.model
        length = int(self.headers["Content-Length"])
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionResetError
        usual = DIALECTS.get(self.path.partition("?")[0])
        dialect = model.provider.dialect_at(self.path) if model.provider else usual
        if dialect is None:
            self.send_document(404, "404 page not found")
            return
        body = json.loads(content)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = model._answer(dialect, body, headers)
        if isinstance(answer, Failure):
            error = dialect.error(answer) if answer.body is None else answer.body
            self.send_document(answer.status, error, answer.headers)
        elif answer.events is not None:
            self.send_stream(answer.events, answer)
        elif body.get("stream") and not answer.plain:
            self.send_stream(dialect.events(body, answer, model._usage(body, answer)), answer)
        else:
            self.send_document(200, dialect.document(body, answer, model._usage(body, answer)))

    def send_document(self, status, document, headers=()):
        is_text = isinstance(document, str)
        content = (document if is_text else json.dumps(document)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_text else "application/json")
        self.send_header("Content-Length", str(len(content)))
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def send_stream(self, events, answer):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for sent, event in enumerate(events):
            if sent == answer.break_after:
                self.close_connection = True
                return
            self.send_chunk(server_sent(event).encode())
            if answer.between:
                answer.between(sent + 1)
        self.send_chunk(b"")

    def send_chunk(self, content):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def log_message(self, *arguments):
        """Stay quiet: the requests are on record."""


def server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
