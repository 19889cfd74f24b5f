"""What the agents talk to: a scripted model, and tools that count how often each call is made."""

import itertools
import json
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from typing import Any

AGENTS = ("alpha", "bravo", "charlie")
MODEL_TIMEOUT_SECONDS = 5

Json = dict[str, Any]


class World(ThreadingHTTPServer):
    """Each write that the model asks for has a new ticket, which the tool counts."""

    request_queue_size = 64

    def __init__(self, chance: Random) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.chance = chance
        self.numbers = itertools.count(1)
        self.executed: list[str] = []
        self.write_began = threading.Event()
        self.answering = threading.Event()
        self.answering.set()

    @contextmanager
    def serving(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()
            self.server_close()

    @property
    def executions(self) -> Counter[str]:
        return Counter(self.executed)

    def agent_file(self, *, scheduled: bool) -> str:
        """A small context, so that summaries are written all the time."""
        url = f"http://127.0.0.1:{self.server_port}"
        model = f"""
            [models.main]
            protocol = "openai"
            base_url = "{url}/v1"
            model = "scripted"
            timeout = {MODEL_TIMEOUT_SECONDS}
        """
        return model + "".join(
            f"""
            [agents.{name}]
            model = "main"
            instructions = "Work through the tickets."
            {'every = "3s"' if scheduled else ""}
            observe = "get_status"
            builtin_tools = []
            memory_idle = "2s"
            max_failed_runs = 1000
            context = {{ max_tokens = 3000, summarize_at = 2000 }}
            tools = [
                {{ name = "get_status", url = "{url}/status", method = "GET" }},
                {{ name = "change", url = "{url}/tickets/{{ticket}}" }},
                {{ name = "destroy", url = "{url}/tickets/{{ticket}}", method = "DELETE" }},
            ]
            """
            for name in AGENTS
        )

    def reply_to(self, request: Json) -> Iterator[Json]:
        """The pieces of a streamed reply."""
        messages = request["messages"]
        if not request.get("tools"):
            wants_memories = '{"memories": []}' in messages[0]["content"]
            yield {"content": '{"memories": []}' if wants_memories else "- Tickets were worked on."}
            return
        yield {"content": "I have looked "}
        yield {"content": "at the tickets."}
        if messages[-1]["role"] == "tool" or self.chance.random() < 0.4:
            return
        tools = self.chance.choices(("change", "destroy", "get_status"), (5, 2, 1), k=2)
        for index, name in enumerate(tools):
            ticket = f"t{next(self.numbers)}"
            arguments = json.dumps({} if name == "get_status" else {"ticket": ticket})
            function = {"name": name, "arguments": arguments}
            yield {"tool_calls": [{"index": index, "id": ticket, "function": function}]}

    def take_a_moment(self) -> None:
        time.sleep(self.chance.uniform(0.02, 0.2))


class _Handler(BaseHTTPRequestHandler):
    server: World

    def handle(self) -> None:
        with suppress(ConnectionError):  # Callers are killed all the time.
            super().handle()

    def do_GET(self) -> None:
        self._answer({"reading": next(self.server.numbers)})

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if self.path.startswith("/tickets/"):
            self._execute()
        elif len(body) == length:
            self._stream(json.loads(body))

    def do_DELETE(self) -> None:
        self._execute()

    def _execute(self) -> None:
        """Carry out a call, ignoring its `Idempotency-Key` as a careless API would."""
        self.server.executed.append(self.path.removeprefix("/tickets/"))
        self.server.write_began.set()
        self.server.take_a_moment()
        self._answer({"done": True})

    def _stream(self, request: Json) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for delta in self.server.reply_to(request):
            self._send_event({"delta": delta})
            self.server.take_a_moment()
            self.server.answering.wait()
        self._send_event({"delta": {}, "finish_reason": "stop"})

    def _send_event(self, choice: Json) -> None:
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

    def _answer(self, document: Json) -> None:
        content = json.dumps(document).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments: Any) -> None:
        """Stay quiet."""
