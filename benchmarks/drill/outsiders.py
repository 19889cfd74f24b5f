"""Agents that run elsewhere, whose calls the gateway holds while faults strike, and their model."""

import itertools
import json
import re
import time
from collections import Counter
from random import Random

import httpx2

from agents_app.gateway.routing import gateway_path
from benchmarks.drill.clients import PATIENCE_SECONDS, Api, Failed
from benchmarks.drill.world import MODEL_TIMEOUT_SECONDS, Json, World
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.reader import ReplyReader
from sessions_app.llm.sse import DONE, EventSplitter, data_of
from tests.support.model_answers import Answer, calls, say
from tests.support.model_server import ModelServer

_SCHEMA = {"type": "object", "properties": {"ticket": {"type": "string"}}}
_FUNCTION = {"name": "destroy", "parameters": _SCHEMA}
SPOKEN: dict[str, Json] = {
    "openai": {"tools": [{"type": "function", "function": _FUNCTION}]},
    "anthropic": {"tools": [{"name": "destroy", "input_schema": _SCHEMA}], "max_tokens": 100},
    "responses": {"tools": [{"type": "function", **_FUNCTION}]},
}
"""What a request in each protocol holds besides its history."""
_TICKET = re.compile(rb"held_\d+")


class OutsideModel(ModelServer):
    """Each call that needs a person has a new ticket, which is also its id."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self.world = world
        self.respond = self._reply

    def agent_file(self) -> str:
        return "".join(
            f"""
            [models.{name}]
            protocol = "{name}"
            base_url = "{self.url}{"" if name == "anthropic" else "/v1"}"
            model = "scripted"
            timeout = {MODEL_TIMEOUT_SECONDS}
            [agents.outside-{name}]
            model = "{name}"
            external = true
            rules = [{{ tool = "destroy", then = "ask" }}]
            """
            for name in SPOKEN
        )

    def _reply(self, request: Json) -> Answer:
        chance, answering = self.world.chance, self.world.answering
        self.world.take_a_moment()
        answering.wait()
        if chance.random() < 0.25:
            return say("That is all.")
        tickets = [f"held_{next(self.world.numbers)}" for _ in range(chance.choice((1, 1, 2)))]
        wanted = [("destroy", {"ticket": ticket}, ticket) for ticket in tickets]
        return calls(*wanted, text="I will destroy it.").pausing(lambda sent: answering.wait())


class Outsider:
    """A client that repeats a request, to any web process, until it has the whole reply."""

    def __init__(self, api: Api, protocol: str, *, streams: bool, chance: Random) -> None:
        self.api = api
        self.protocol = PROTOCOLS[protocol]
        self.streams = streams
        self.chance = chance
        self.received: Counter[str] = Counter()
        """By ticket, the responses that named it, even if they then broke off."""
        self.replies = 0
        self.requests_repeated = 0
        self._conversations = itertools.count(1)

    def converse(self) -> None:
        """Give each call its result, until a reply has none. Half name their session."""
        number = next(self._conversations)
        name = f"{self.protocol.name}-{'streamed' if self.streams else 'plain'}-{number}"
        headers = {"X-Harness-Session": name} if number % 2 else {}
        history: list[Json] = [{"role": "user", "content": f"Work through {name}."}]
        format_ = self.protocol.history
        while (reply := self._ask(history, headers)).calls:
            message = format_.message_of(reply.document())
            history += format_.answered(message, ["Done."] * len(reply.calls))

    def _ask(self, history: list[Json], headers: dict[str, str]) -> ReplyReader:
        parameters = {"model": "scripted", "stream": self.streams} | SPOKEN[self.protocol.name]
        body = self.protocol.history.join(history, parameters)
        deadline = time.monotonic() + PATIENCE_SECONDS
        for attempt in itertools.count():
            reply = self._attempt(body, headers, attempt)
            # Now and then a reply is lost after it has left the console.
            if reply and not (reply.calls and self.chance.random() < 0.1):
                self.replies += 1
                self.requests_repeated += attempt > 0
                return reply
            if time.monotonic() > deadline:
                break
            time.sleep(0.25)
        raise Failed(f"A request in {self.protocol.title} was never answered.")

    def _attempt(self, body: Json, headers: dict[str, str], attempt: int) -> ReplyReader | None:
        """Make one attempt. The first is shorter than a freeze, and later ones wait longer."""
        headers = headers | {"X-Stainless-Retry-Count": str(attempt)}
        options: Json = {"json": body, "headers": headers, "timeout": min(3 * (attempt + 1), 20)}
        path = f"/gateway/outside-{self.protocol.name}{gateway_path(self.protocol)}"
        content = bytearray()
        try:
            with self.api.http.stream("POST", self.api.any_url() + path, **options) as response:
                for chunk in response.iter_bytes():
                    content += chunk
        except httpx2.TransportError:
            return None
        finally:
            self.received.update({ticket.decode() for ticket in _TICKET.findall(content)})
        if response.status_code in (503, 504):
            return None
        if not response.is_success:
            raise Failed(f"POST {path} got {response.status_code} {content[:200]!r}")
        return self._read(bytes(content))

    def _read(self, content: bytes) -> ReplyReader | None:
        """Return None for a stream that ends in an error."""
        reader = self.protocol.reader()
        if not self.streams:
            reader.read_document(json.loads(content))
            return reader
        for data in map(data_of, EventSplitter().feed(content)):
            if data and data != DONE:
                if reader.error_in(event := json.loads(data)):
                    return None
                reader.read_event(event)
        if reader.finish is None:
            raise Failed(f"A stream ended with neither a reply nor an error: {content[-200:]!r}")
        return reader
