"""Those who follow a session while faults strike, and reconnect from where they were."""

import json
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from html.parser import HTMLParser
from itertools import takewhile

import httpx2
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from benchmarks.drill.clients import Api
from benchmarks.drill.world import Json

SILENCE_SECONDS = 20
"""As long as a page waits. The server speaks every five."""


class Viewer(ABC):
    def __init__(self, api: Api, session: str, leaving: threading.Event) -> None:
        self.api = api
        self.session = session
        self.leaving = leaving
        self.cursor = 0
        self.connections = 0

    @abstractmethod
    def follow(self) -> None:
        """Connect once, and read until the connection is lost."""


class StreamViewer(Viewer):
    """A script on the API's stream. It keeps all that it is sent, repeats included."""

    def __init__(self, api: Api, session: str, leaving: threading.Event) -> None:
        super().__init__(api, session, leaving)
        self.events: list[Json] = []

    def saw_a_run_advance(self, since: int) -> bool:
        recent = takewhile(lambda event: int(event["timestamp"]) > since, reversed(self.events))
        return any(event["run_id"] and event["actor"].startswith("agent:") for event in recent)

    def follow(self) -> None:
        url = f"{self.api.any_url()}/api/v1/sessions/{self.session}/stream"
        headers = {"Last-Event-ID": str(self.cursor)}
        with (
            suppress(httpx2.TransportError),
            self.api.http.stream("GET", url, headers=headers, timeout=SILENCE_SECONDS) as stream,
        ):
            if stream.status_code == 503:
                return
            stream.raise_for_status()
            self.connections += 1
            pending = ""
            for text in stream.iter_text():
                # A message that a kill cut short is dropped, as the protocol says.
                *messages, pending = (pending + text).split("\n\n")
                for message in messages:
                    if message.startswith("id: "):
                        self.events.append(json.loads(message.partition("\ndata: ")[2]))
                        self.cursor = self.events[-1]["seq"]
                if self.leaving.is_set():
                    return


class PageViewer(Viewer, HTMLParser):
    """An open thread page. It places the rows that its socket sends as `thread.js` does."""

    def __init__(self, api: Api, session: str, leaving: threading.Event, cookie: str) -> None:
        Viewer.__init__(self, api, session, leaving)
        HTMLParser.__init__(self)
        self.cookie = cookie
        self._rows: dict[str, dict[str, str]] = {}

    @property
    def shown(self) -> list[int]:
        """The events that the page's rows draw."""
        return sorted(int(seq) for row in self._rows.values() for seq in row["data-holds"].split())

    def follow(self) -> None:
        origin = self.api.any_url()
        url = f"{origin.replace('http', 'ws', 1)}/sessions/{self.session}/live?after={self.cursor}"
        headers = {"Origin": origin, "Cookie": self.cookie}
        with (
            suppress(OSError, WebSocketException),
            connect(url, additional_headers=headers, proxy=None, max_size=None) as socket,
        ):
            self.connections += 1
            while not self.leaving.is_set():
                message = json.loads(socket.recv(SILENCE_SECONDS))
                self.feed(message.get("pieces", ""))
                self.cursor = message["cursor"]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        fresh = {name: value or "" for name, value in attrs}
        if "data-holds" not in fresh:
            return
        if old := self._rows.get(fresh["id"]):
            is_news = int(fresh["data-version"]) > int(old["data-version"])
        else:
            is_news = int(fresh["data-seq"]) > self.cursor
        if is_news:
            self._rows[fresh["id"]] = fresh
