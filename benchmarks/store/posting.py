"""A client that posts batches of messages, dealt out among its sessions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.store.logs import payload_of
from benchmarks.store.talk import Said

_client = build_opener(ProxyHandler({}))


@dataclass
class Poster:
    url: str
    token: str
    sessions: list[str]

    def requests_for(self, batch: list[Said]) -> list[Request]:
        """Make one request or, for an earlier commit without that route, one for each session."""
        plain = [
            {"event_type": payload_of(said).event_type, "payload": {"text": said.text}}
            for said in batch
        ]
        if len(self.sessions) > 1 and self._takes_mixed_batches:
            events = [event | {"session": name} for event, name in zip(plain, cycle(self.sessions))]
            return [self._request("/events", events)]
        return [
            self._request(f"/sessions/{name}/events", plain[number :: len(self.sessions)])
            for number, name in enumerate(self.sessions)
        ]

    @cached_property
    def _takes_mixed_batches(self) -> bool:
        try:
            send(self._request("/events", []))
        except HTTPError as error:
            if error.code in (404, 405):
                return False
            raise
        return True

    def _request(self, path: str, events: Sequence[object]) -> Request:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        return Request(f"{self.url}/api/v1{path}", json.dumps({"events": events}).encode(), headers)


def send(request: Request) -> None:
    with _client.open(request) as answer:
        answer.read()
