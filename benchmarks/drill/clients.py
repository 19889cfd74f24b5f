"""Those who write through the API while faults strike, and keep note of what it acknowledged."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any

import httpx2

from benchmarks.drill.world import AGENTS, Json, World
from benchmarks.results import tell

LEDGER = "ledger"
"""A session with no agent, for which the writers contend."""
SESSIONS = (*AGENTS, LEDGER)
PATIENCE_SECONDS = 120
"""For anything that ought to happen. It only keeps a failure finite."""


class Failed(Exception):
    """The console did something after which the drill cannot go on."""


class Api:
    """A careful client: it repeats a request, to any web process, until it is answered."""

    def __init__(self, urls: Sequence[str], token: str, chance: Random) -> None:
        self.urls = urls
        self.chance = chance
        self.writes_repeated = 0
        # Shorter than a freeze, so that a thawed process gets requests that were since repeated.
        self.http = httpx2.Client(
            headers={"Authorization": f"Bearer {token}"}, timeout=3, trust_env=False
        )

    def any_url(self) -> str:
        return self.chance.choice(self.urls)

    def get(self, path: str, **query: Any) -> Json:
        return self._ask("GET", path, (200,), params=query)

    def post(self, path: str, body: Json, *, key: str = "", may_be_late: bool = False) -> Json:
        headers = {"Idempotency-Key": key} if key else {}
        expected = (200, 409) if may_be_late else (200,)
        return self._ask("POST", path, expected, json=body, headers=headers)

    def everything(self, path: str, name: str) -> list[Json]:
        page = self.get(path, limit=200)
        found = page[name]
        while page["next"] is not None:
            page = self.get(path, limit=200, after=page["next"])
            found += page[name]
        return found

    def _ask(self, method: str, path: str, expected: Sequence[int], **options: Any) -> Json:
        deadline = time.monotonic() + PATIENCE_SECONDS
        for attempt in itertools.count():
            try:
                answer = self.http.request(method, f"{self.any_url()}/api/v1{path}", **options)
            except httpx2.TransportError as error:
                trouble = repr(error)
            else:
                if answer.status_code in expected:
                    self.writes_repeated += method == "POST" and attempt > 0
                    return answer.json()
                trouble = f"{answer.status_code} {answer.text[:200]}"
                if answer.status_code != 503:
                    break
            if time.monotonic() > deadline:
                break
            time.sleep(0.25)
        raise Failed(f"{method} {path} got {trouble}")


class Clients:
    def __init__(self, api: Api, world: World, chance: Random) -> None:
        self.api = api
        self.world = world
        self.chance = chance
        self.acknowledged: list[tuple[str, str]] = []
        """The session and the text of each event. No two have the same text."""
        self._numbers = itertools.count(1)

    def write_events(self) -> None:
        session = self.chance.choice((LEDGER, self.chance.choice(SESSIONS)))
        events: list[Json] = []
        for number in itertools.islice(self._numbers, self.chance.randint(1, 4)):
            needs_a_blob = session == LEDGER and self.chance.random() < 0.05
            payload = {"text": f"Entry {number}." + " More." * 20_000 * needs_a_blob}
            events.append({"event_id": f"e{number}", "event_type": "USER_MSG", "payload": payload})
        self.api.post(f"/sessions/{session}/events", {"events": events})
        self.acknowledged += [(session, event["payload"]["text"]) for event in events]

    def give_feedback(self) -> None:
        agent, text = self.chance.choice(AGENTS), f"Feedback {next(self._numbers)}."
        self.api.post(f"/sessions/{agent}/feedback", {"text": text}, key=text)
        self.acknowledged.append((agent, text))

    def cancel_a_run(self) -> None:
        for run in self.api.get("/runs", status="running", limit=1)["runs"]:
            self.api.post(f"/runs/{run['id']}/cancel", {}, may_be_late=True)

    def work_the_inbox(self) -> None:
        for asked in self.api.get("/approvals", status="pending")["approvals"]:
            if asked["agent"] == "healthy":
                continue  # It waits for its notification.
            if asked["agent"] not in AGENTS and self.chance.random() < 0.5:
                continue  # So that some holds outlast their client's patience.
            if asked["kind"] == "permission":
                decision = "approve" if self.chance.random() < 0.8 else "deny"
            else:
                happened = asked["arguments"]["ticket"] in self.world.executed
                decision = "happened" if happened else "did_not_happen"
            self.api.post(f"/approvals/{asked['id']}", {"decision": decision}, may_be_late=True)


@contextmanager
def repeating(errors: list[str], *chores: tuple[Callable[[], None], float]) -> Iterator[None]:
    """Do each chore over and over in a thread of its own, with so many seconds in between."""
    stop = threading.Event()

    def repeat(chore: Callable[[], None], pause: float) -> None:
        while not stop.wait(pause):
            try:
                chore()
            except Exception as error:
                errors.append(f"{chore.__name__}: {error!r}")
                tell(errors[-1])

    threads = [threading.Thread(target=repeat, args=chore, daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
    for thread in threads:
        thread.join()
