"""The two agents, and the scripted model and tool that they talk to."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.live.outside import REMARK, host_report
from memory_app.learning import request as extraction
from tests.support.model_answers import Answer
from tests.support.model_server import ModelServer, call, interleaved, say

WATCHER, SUPPORT = "watcher", "support"
PROTOCOLS = ("openai", "anthropic", "responses")

_AGENT_FILE = """
[models.openai]
base_url = "{url}/v1"
model = "openai"
[models.responses]
protocol = "responses"
base_url = "{url}/v1"
model = "responses"
[models.anthropic]
protocol = "anthropic"
base_url = "{url}"
model = "anthropic"

[agents.watcher]
model = "openai"
instructions = "Keep the capacity of your region near demand, at the lowest cost."
memory_idle = "1s"
memory_review = []
tools = [{{ name = "list_hosts", url = "{url}/regions/{{region}}", method = "GET" }}]
rules = [{{ tool = "list_hosts", max_calls = 1000, per = "5s" }}]

[agents.support]
model = "openai"
models = ["responses", "anthropic"]
external = true
rules = [{{ tool = "find_order", max_calls = 1000, per = "5s" }}]
"""
_SUMMARY = "\n".join(f"- Region eu-{n} was checked at each run, and was steady." for n in range(8))
_REMARK = say(REMARK, chunk_size=80)


class World:
    def __init__(self, server: ModelServer) -> None:
        self.server = server
        self.answered: Counter[str] = Counter()
        """By the kind of request."""
        self._numbers = itertools.count(1)
        server.respond = self._respond

    @property
    def agent_file(self) -> str:
        return _AGENT_FILE.format(url=self.server.url)

    def _respond(self, request: dict[str, Any]) -> Answer:
        for record in (self.server.requests, self.server.headers, self.server.fetched):
            record.clear()  # They would come to gigabytes.
        kind, answer = self._answer(request)
        self.answered[kind] += 1
        return answer

    def _answer(self, request: dict[str, Any]) -> tuple[str, Answer]:
        history = request.get("messages") or request["input"]
        if "tools" not in request:
            if history[0]["content"] == extraction.PROMPT:
                memories = self._memories(history[-1]["content"])
                return "extraction", say(json.dumps({"memories": memories}), chunk_size=400)
            return "summary", say(_SUMMARY, chunk_size=400)
        if "find_order" in json.dumps(request["tools"]):
            order = re.search(r"Where is order (\d+)", json.dumps(history[-1]))
            return "gateway", call("find_order", order=order[1]) if order else _REMARK
        latest = (each for each in reversed(history) if _is_a_turning_point(each))
        if next(latest)["role"] == "tool":
            return "step", _REMARK
        self.server.documents["/regions/eu-1"] = json.loads(host_report(next(self._numbers)))
        return "step", interleaved(_REMARK, call("list_hosts", region="eu-1"), chunk_size=80)

    def _memories(self, events: str) -> list[dict[str, Any]]:
        """Return one fact about the first host that the events name."""
        if seen := re.search(r"^\[(\d+)] .*?(gpu-\d+)", events, re.M):
            return [{"text": f"The host {seen[2]} is running.", "sources": [int(seen[1])]}]
        return []


def _is_a_turning_point(message: dict[str, Any]) -> bool:
    return message["role"] == "tool" or "You were woken" in (message["content"] or "")


@contextmanager
def scripted_world() -> Iterator[World]:
    with ModelServer(count=lambda request: len(json.dumps(request)) // 4) as server:
        yield World(server)
