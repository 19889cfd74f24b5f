"""Serves the stand-in over Chat Completions, on a loopback port of its own."""

import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from pydantic import ValidationError

from harness_site.demo.stand_in.answering import answer
from harness_site.demo.stand_in.wire import Answer, ChatRequest
from sessions_app.errors import Forbidden, Invalid, NotFound, Refusal, TooLarge
from sessions_app.values import JsonObject, dumps

MAX_REQUEST_BYTES = 8_000_000
MAX_STREAM_SECONDS = 2


class StandIn:
    def __init__(self, seconds_per_word: float = 0.04) -> None:
        self.key = secrets.token_urlsafe(24)
        self.seconds_per_word = seconds_per_word
        self._server: ThreadingHTTPServer | None = None

    def start(self) -> str:
        """Start serving, if it is not yet, and return the base URL."""
        if self._server is None:
            self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *a: _Handler(self, *a))
            serve = self._server.serve_forever
            threading.Thread(target=serve, args=(0.2,), name="stand-in", daemon=True).start()
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, stand_in: StandIn, *connection: object) -> None:
        self.stand_in = stand_in
        with suppress(ConnectionError):  # A cancelled run hangs up in mid-reply.
            super().__init__(*connection)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        try:
            request = self._read_request()
        except Refusal as refusal:
            self._begin(refusal.status, "application/json")
            self.wfile.write(dumps({"error": {"message": str(refusal)}}).encode())
            return
        reply = answer(request)
        envelope = {
            "id": f"chatcmpl-{secrets.token_hex(8)}",
            "created": int(time.time()),
            "model": request.model,
        }
        if request.stream:
            self._stream(envelope, reply)
        else:
            choice = {"index": 0, "message": reply.message(), "finish_reason": reply.finish}
            self._begin(200, "application/json")
            whole = envelope | {"object": "chat.completion", "choices": [choice]}
            self.wfile.write(dumps(whole).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: the session's log records every call already."""

    def _read_request(self) -> ChatRequest:
        length = self.headers.get("content-length", "")
        if not re.fullmatch(r"[0-9]{1,18}", length):
            raise Invalid("A request needs a Content-Length.")
        if int(length) > MAX_REQUEST_BYTES:
            raise TooLarge(f"A request may hold at most {MAX_REQUEST_BYTES:,} bytes.")
        body = self.rfile.read(int(length))
        given = self.headers.get("authorization", "").encode()
        if not secrets.compare_digest(given, f"Bearer {self.stand_in.key}".encode()):
            raise Forbidden(
                "The stand-in answers only the console that started it.", code="wrong_key"
            )
        if self.path != "/v1/chat/completions":
            raise NotFound("The stand-in serves only /v1/chat/completions.")
        try:
            return ChatRequest.model_validate_json(body)
        except ValidationError as error:
            raise Invalid(f"Not a Chat Completions request: {error.errors()[0]['msg']}") from None

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()

    def _stream(self, envelope: JsonObject, reply: Answer) -> None:
        """Stream the reply, with no usage: it has no tokenizer, so counts stay estimates."""
        self._begin(200, "text/event-stream")
        for delta, finish in self._deltas(reply):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            chunk = envelope | {"object": "chat.completion.chunk", "choices": [choice]}
            self.wfile.write(f"data: {dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def _deltas(self, reply: Answer) -> Iterator[tuple[JsonObject, str | None]]:
        yield {"role": "assistant", "content": ""}, None
        words = re.findall(r"\s*\S+", reply.text)
        for word in words:
            time.sleep(min(self.stand_in.seconds_per_word, MAX_STREAM_SECONDS / len(words)))
            yield {"content": word}, None
        for index, call in enumerate(reply.message().get("tool_calls", ())):
            yield {"tool_calls": [{"index": index, **call}]}, None
        yield {}, reply.finish
