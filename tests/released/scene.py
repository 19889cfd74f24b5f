"""What `make.py` shares with the tests that open its work."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qsl

import httpx2

from tests.support.model_server import say

RELEASE = Path(__file__).parent / "0.1.0"
PROGRAM = Path(__file__).parent / "program"
SECRET = "made-up-walrus-teapot"


def models(model, scribe):
    """The agent file of every model that is in use, on these two scripted servers."""
    return f"""
    models.main = {{ base_url = "{model.url}/v1", model = "plain" }}
    models.thinker = {{ base_url = "{model.url}", model = "thinking", protocol = "anthropic" }}
    models.scribe = {{ base_url = "{scribe.url}/v1", model = "scribe" }}
    """


def take_notes(request):
    """Answer a request for a summary, or for memories."""
    prompt, *_, source = (message["content"] for message in request["messages"])
    if '{"memories": []}' not in prompt:
        return say("- The stock was counted, shelf by shelf.")
    asked = re.findall(r"^\[(\d+)\] .*Remember: (.+)", source, re.MULTILINE)
    memories = [{"text": text, "sources": [int(seq)]} for seq, text in asked]
    return say(json.dumps({"memories": memories}))


def fetch(console, path, method="GET", **options):
    return httpx2.request(method, console.url + path, timeout=60, trust_env=False, **options)


def answer(console, path):
    path, _, query = path.partition("?")
    return console.get(path, **dict(parse_qsl(query)))


def chat(console, token, messages):
    """Ask through the gateway, which must find the session by its history."""
    response = fetch(
        console,
        "/gateway/support/v1/chat/completions",
        "POST",
        headers={"authorization": f"Bearer {token}"},
        json={"model": "any", "user": "customer-1", "messages": messages},
    )
    assert response.is_success, response.text
    return response.headers["x-harness-session"], response.json()["choices"][0]["message"]


def run(console, agent, text):
    ended = console.finished(console.post(f"/agents/{agent}/runs", {"input": text}))
    assert ended["status"] == "done", ended
    return ended


def rebuilt(console):
    """How many requests `harness verify` rebuilds."""
    return int(re.search(r"(\d+) requests rebuilt exactly", console.run("verify").stdout)[1])
