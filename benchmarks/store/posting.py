"""Posts batches of messages. It uses only commands and the API, so any commit's server will do."""

import json
import os
import subprocess
import time
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.live.installation import PATIENCE_SECONDS, started
from benchmarks.store.logs import payload_of
from benchmarks.store.talk import Said
from sessions_app.errors import Conflict

_client = build_opener(ProxyHandler({}))


@dataclass
class Poster:
    """A client that deals each batch out among its sessions, which it first opens."""

    url: str
    token: str
    sessions: list[str]

    def __post_init__(self) -> None:
        for name in self.sessions:
            send(self._request("/sessions", {"name": name}))

    def requests_for(self, batch: list[Said]) -> list[Request]:
        """Make one request or, for an earlier commit without that route, one for each session."""
        events = [
            {"event_type": payload_of(said).event_type, "payload": {"text": said.text}}
            for said in batch
        ]
        names = self.sessions
        if len(names) > 1 and self._takes_mixed_batches:
            mixed = [event | {"session": name} for event, name in zip(events, cycle(names))]
            return [self._request("/events", {"events": mixed})]
        return [
            self._request(f"/sessions/{name}/events", {"events": events[number :: len(names)]})
            for number, name in enumerate(names)
        ]

    def stored(self) -> int:
        return sum(send(self._request(f"/sessions/{name}"))["last_seq"] for name in self.sessions)

    def settle(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while send(self._request("/status"))["backlog"]:
            if time.monotonic() > deadline:
                raise Conflict(f"The console still has work to do after {PATIENCE_SECONDS} s.")
            time.sleep(0.5)

    @cached_property
    def _takes_mixed_batches(self) -> bool:
        return "/api/v1/events" in send(self._request("/openapi.json"))["paths"]

    def _request(self, path: str, body: object = None) -> Request:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        return Request(f"{self.url}/api/v1{path}", content, headers)


def send(request: Request) -> Any:
    with _client.open(request, timeout=PATIENCE_SECONDS) as answer:
        return json.load(answer)


@dataclass(frozen=True)
class Rates:
    posted: float
    indexed: float
    """Events a second until the last was acknowledged, and until no job was left."""
    cpu_seconds: float
    """For one event, until no job was left."""

    def __str__(self) -> str:
        return (
            f"{self.posted:,.0f} events/s; until all are indexed, {self.indexed:,.0f} events/s"
            f" and {self.cpu_seconds * 1e6:,.0f} µs of CPU each"
        )


def post_to_new_console(batches: list[list[Said]], sessions: int, harness: Path) -> Rates:
    """One client, and a whole embedded console, which meanwhile indexes the events for search."""
    # Celery puts the working folder first on the path, where it must not find today's code.
    with TemporaryDirectory(prefix="harness-bench-") as home, chdir(home):
        variables = {"HARNESS_HOME": home, "HARNESS_EMBEDDINGS": "none"}
        create = [str(harness), "token", "create", "bench", "--role", "operator"]
        token = subprocess.check_output(create, env=os.environ | variables, text=True).strip()
        with started(variables, harness) as server:
            poster = Poster(server.url, token, [f"posted-{number}" for number in range(sessions)])
            requests = [request for batch in batches for request in poster.requests_for(batch)]
            poster.settle()
            start, cpu = time.perf_counter(), server.cpu_seconds()
            for request in requests:
                send(request)
            posting = time.perf_counter() - start
            poster.settle()
            in_all, cpu = time.perf_counter() - start, server.cpu_seconds() - cpu
            if (events := poster.stored()) != sum(map(len, batches)):
                raise Conflict(f"Only {events:,} of the posted events were stored.")
    return Rates(events / posting, events / in_all, cpu / events)
