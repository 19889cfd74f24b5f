"""What the agents talk to: a scripted model that takes a second, and the API of their one tool."""

import json
import threading
import time
from collections import Counter
from typing import Any

from benchmarks import loopback
from sessions_app.log.token_count import estimate

CALL_SECONDS = 1.0
REMARK = (
    "Load in this region is steady and the queue is short, so capacity still matches demand. "
    "No host is near its memory limit, the spot price has not moved since the last look, and "
    "nothing needs to be started or stopped. I will check again at the next run."
)
"""Streamed a word at a time, in every reply."""


def host_report(number: int) -> str:
    hosts = [
        {"id": f"gpu-{number + n:04d}", "state": "running", "load": (number * 7 + n) % 100 / 100}
        for n in range(8)
    ]
    return json.dumps({"pending_tasks": number % 5, "hosts": hosts})


class Outside(loopback.Server):
    def __init__(self) -> None:
        super().__init__(_Handler)
        self.lock = threading.Lock()
        self.tool_calls: Counter[str] = Counter()
        """By the agent's name."""
        self.model_calls: list[tuple[float, float]] = []
        """When each began and ended."""

    def most_at_once(self) -> int:
        calls = self.model_calls
        return max(sum(began <= moment < ended for began, ended in calls) for moment, _ in calls)


class _Handler(loopback.Handler):
    server: Outside

    def do_GET(self) -> None:
        with self.server.lock:
            self.server.tool_calls[self.path.split("/")[1]] += 1
            report = host_report(self.server.tool_calls.total()).encode()
        self._begin("application/json", "content-length", str(len(report)))
        self.wfile.write(report)

    def do_POST(self) -> None:
        began = time.monotonic()
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self._begin("text/event-stream", "transfer-encoding", "chunked")
        chunks = _reply_to(request)
        for number, chunk in enumerate(chunks, 1):
            time.sleep(max(0, began + CALL_SECONDS * number / len(chunks) - time.monotonic()))
            self._send(f"data: {json.dumps(chunk)}\n\n")
        self._send("data: [DONE]\n\n")
        self._send("")
        self.server.model_calls.append((began, time.monotonic()))

    def _begin(self, content_type: str, header: str, value: str) -> None:
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header(header, value)
        self.end_headers()

    def _send(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())


def _reply_to(request: dict[str, Any]) -> list[dict[str, Any]]:
    """A call of the tool if the agent has only just been woken, or else a last word."""
    if "tools" not in request:  # A summary, or memories to extract.
        ending = {"index": 0, "delta": {"content": '{"memories": []}'}, "finish_reason": "stop"}
        return [{"choices": [ending]}]
    texts = [message["content"] for message in request["messages"]]
    since_waking = next(n for n, text in enumerate(reversed(texts)) if "You were woken" in text)
    has_looked = any(each["role"] == "tool" for each in request["messages"][-since_waking - 1 :])

    deltas: list[dict[str, Any]] = [{"content": f"{word} "} for word in REMARK.split()]
    if not has_looked:
        function = {"name": "list_hosts", "arguments": '{"region": "eu-1"}'}
        deltas.append({"tool_calls": [{"index": 0, "id": "call_1", "function": function}]})
    ending = {"index": 0, "delta": {}, "finish_reason": "stop" if has_looked else "tool_calls"}
    tokens = estimate("\n".join([*texts, json.dumps(request["tools"])])) + 8 * len(texts)
    return [
        *({"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        {"choices": [ending]},
        {"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": len(deltas)}},
    ]
