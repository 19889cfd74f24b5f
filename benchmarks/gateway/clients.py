"""A conversation in any protocol, and a client that times its streamed calls."""

import json
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import islice
from typing import Any, NamedTuple

from agents_app.setup.agent_file import parse_agent_file
from agents_app.setup.apply import apply_file
from benchmarks.gateway.model import CHUNK_CHARS, CHUNKS
from benchmarks.live.installation import PATIENCE_SECONDS
from benchmarks.store.talk import Talk
from sessions_app.access.tokens import create_token
from sessions_app.errors import Conflict
from sessions_app.log.append import CONSOLE
from sessions_app.models import Role

PATHS = {
    "openai": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
}
TOOLS = 20
FIRST_WORD, LAST_WORD = "Begun", "Ended"

_AGENT = """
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
[agents.coder]
model = "openai"
models = ["responses", "anthropic"]
external = true
rules = [{{ tool = "drop_table", then = "ask" }}]
"""


def add_coder(url: str) -> str:
    """Add an external agent with a rule and a model for each protocol, and return a token."""
    apply_file(parse_agent_file(_AGENT.format(url=url), []), actor=CONSOLE)
    return create_token("bench", Role.ADMIN)


class Conversation:
    """It names no session, as an unmodified client does not."""

    def __init__(self, protocol: str, messages: int, seed: int) -> None:
        self.protocol, self.path, self._talk = protocol, PATHS[protocol], Talk(seed)
        past = islice(self._talk.messages(), messages // 2 * 2)
        self._history = [{"role": said.role, "content": said.text} for said in past]
        self._tools = [_tool(protocol, f"tool_{n}", Talk(n).question()) for n in range(TOOLS)]

    def next_turn(self) -> tuple[bytes, str]:
        """Return the next request, and the reply that the one after it will hold."""
        self._history.append({"role": "user", "content": self._talk.question()})
        request: dict[str, Any] = {"model": self.protocol, "stream": True, "tools": self._tools}
        if self.protocol == "responses":
            request["input"] = self._history
        else:
            request |= {"max_tokens": 999, "messages": self._history}
        body = json.dumps(request).encode()
        words = " ".join(self._talk.answer() for _ in range(9))[: (CHUNKS - 2) * CHUNK_CHARS]
        reply = FIRST_WORD + words.ljust((CHUNKS - 2) * CHUNK_CHARS, ".") + LAST_WORD
        self._history.append({"role": "assistant", "content": reply})
        return body, reply


def _tool(protocol: str, name: str, description: str) -> dict[str, Any]:
    fields = {key: {"type": "string", "description": f"The {key}."} for key in ("host", "region")}
    schema = {"type": "object", "properties": fields, "required": ["host"]}
    about = {"name": name, "description": description}
    if protocol == "anthropic":
        return about | {"input_schema": schema}
    function = about | {"parameters": schema}
    return {"type": "function"} | (function if protocol == "responses" else {"function": function})


class Seconds(NamedTuple):
    first: float
    """Until the first byte of the reply's text."""
    whole: float


@dataclass(frozen=True)
class Endpoint:
    port: int
    prefix: str = ""
    key: str = ""

    def call(self, path: str, body: bytes) -> Seconds:
        client = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        client.connect()
        headers = {"authorization": f"Bearer {self.key}", "content-type": "application/json"}
        began, received = time.perf_counter(), b""
        client.request("POST", self.prefix + path, body, headers)
        answer = client.getresponse()
        while FIRST_WORD.encode() not in received and (more := answer.read1()):
            received += more
        first = time.perf_counter() - began
        received += answer.read()
        whole = time.perf_counter() - began
        client.close()
        if LAST_WORD.encode() not in received:
            raise Conflict(f"Port {self.port} did not relay the reply: {received[-400:]!r}")
        return Seconds(first, whole)
