"""A bad neighbour, and the healthy agent that must stay on time beside it."""

import itertools
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from benchmarks.drill.clients import Api
from benchmarks.drill.world import Json

SESSIONS = {"hung": 16, "flooded": 3, "costly": 2}
"""For each of its agents. The first alone would take every thread of two workers."""
BULK, BULK_EVENTS = "bulk", 400
STALLED_READERS = 5
COSTLY_RULE = "args.ids.all(a, args.ids.all(b, args.ids.all(c, a + b + c >= 0)))"

Await = Callable[[str, Callable[[], bool]], None]


class Neighbourhood(ThreadingHTTPServer):
    """Serves the models and tools of all four agents, and takes the healthy one's notifications."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.numbers = itertools.count(1)
        self.is_calm = threading.Event()
        self.reached: set[str] = set()
        """The neighbour's agents that have begun to misbehave."""
        self.pages: list[float] = []
        """When each notification came."""

    @contextmanager
    def serving(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            self.is_calm.set()
            self.shutdown()
            self.server_close()

    @property
    def environment(self) -> dict[str, str]:
        return {"DRILL_PAGER": f"json://127.0.0.1:{self.server_port}/pager"}

    def agent_file(self) -> str:
        tool = f'{{ name = "act", url = "{self.url}/tool" }}'
        extras = {
            "healthy": f"""notify_env = "DRILL_PAGER"
                tools = [{tool}]
                rules = [{{ tool = "act", then = "ask" }}]""",
            "hung": "",
            "flooded": f"""max_failed_runs = 1000
                tools = [{{ name = "act", url = "{self.url}/flood", method = "GET" }}]""",
            "costly": f"""tools = [{tool}]
                rules = [{{ tool = "act", when = "{COSTLY_RULE}", then = "deny" }}]""",
        }
        return "".join(
            f"""
            [models.{name}]
            protocol = "openai"
            base_url = "{self.url}/v1"
            model = "{name}"

            [agents.{name}]
            model = "{name}"
            instructions = "Act."
            builtin_tools = []
            memory = false
            {extra}
            """
            for name, extra in extras.items()
        )

    def reply_to(self, request: Json) -> Json:
        self.reached.add(agent := request["model"])
        if agent == "hung":
            self.is_calm.wait()
        has_acted = request["messages"][-1]["content"] != "Go."
        goes_on = agent == "flooded" and not self.is_calm.is_set()
        if not request.get("tools") or (has_acted and not goes_on):
            return {"content": "- All is done."}
        first = next(self.numbers)
        ids = list(range(first, first + (500 if agent == "costly" else 1)))
        function = {"name": "act", "arguments": json.dumps({"ids": ids})}
        return {"tool_calls": [{"index": 0, "id": "call", "function": function}]}


class Neighbour:
    def __init__(self, server: Neighbourhood, api: Api, wait_for: Await) -> None:
        self.server, self.api, self._await = server, api, wait_for

    def move_in(self) -> None:
        for agent, session in self._sessions():
            self.api.post("/sessions", {"name": session, "agent": agent})
        self.api.post("/sessions", {"name": BULK})
        for number in range(BULK_EVENTS // 20):
            events = [{"event_type": "USER_MSG", "payload": {"text": "Bulk. " * 2600}}] * 20
            self.api.post(f"/sessions/{BULK}/events", {"events": events}, key=f"bulk-{number}")

    @contextmanager
    def misbehaving(self) -> Iterator[None]:
        """A model hangs, a tool floods, a rule computes, and readers stall, until the end."""
        self.server.is_calm.clear()
        self.server.reached.clear()
        with ExitStack() as readers:
            for _ in range(STALLED_READERS):
                readers.enter_context(self._stalled_reader())
            runs = [self._start(*each) for each in self._sessions()]
            self._await("The neighbour's calls", lambda: self.server.reached >= SESSIONS.keys())
            yield
        self.server.is_calm.set()
        self._await("The end of the neighbour's runs", lambda: all(map(self._has_ended, runs)))

    def time_the_healthy_agent(self) -> tuple[float, float]:
        """Return the seconds from starting a run to its approval's notification, and to its end."""
        paged, started = len(self.server.pages), time.monotonic()
        run = self._start("healthy", "healthy")
        self._await("The healthy agent's notification", lambda: len(self.server.pages) > paged)
        for asked in self.api.get("/approvals", status="pending", agent="healthy")["approvals"]:
            self.api.post(f"/approvals/{asked['id']}", {"decision": "approve"}, may_be_late=True)
        self._await("The end of the healthy agent's run", lambda: self._has_ended(run))
        return self.server.pages[paged] - started, time.monotonic() - started

    def _sessions(self) -> list[tuple[str, str]]:
        return [(agent, f"{agent}-{n}") for agent, count in SESSIONS.items() for n in range(count)]

    def _start(self, agent: str, session: str) -> Json:
        key = f"run-{next(self.server.numbers)}"
        return self.api.post(f"/agents/{agent}/runs", {"session": session, "input": "Go."}, key=key)

    def _has_ended(self, run: Json) -> bool:
        if not run["finished_at"]:
            run |= self.api.get(f"/runs/{run['id']}")
        return bool(run["finished_at"])

    def _stalled_reader(self) -> socket.socket:
        address = urlsplit(self.api.any_url())
        reader = socket.socket()
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect((address.hostname, address.port))
        reader.sendall(
            f"GET /api/v1/sessions/{BULK}/stream?after=0 HTTP/1.1\r\nHost: {address.netloc}\r\n"
            f"Authorization: {self.api.http.headers['Authorization']}\r\n\r\n".encode()
        )
        return reader


class _Handler(BaseHTTPRequestHandler):
    server: Neighbourhood

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self._begin("text/plain")
        while True:
            self.wfile.write(b"Flood. " * 10_000)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/pager" and "asks to run" in request["title"]:
            self.server.pages.append(time.monotonic())
        if self.path.startswith("/v1/"):
            choice = {"delta": self.server.reply_to(request), "finish_reason": "stop"}
            self._begin("text/event-stream")
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        else:
            self._begin("text/plain")

    def _begin(self, content_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def log_message(self, *arguments: Any) -> None:
        """Stay quiet."""
