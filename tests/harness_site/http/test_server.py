"""A real server, given bodies that it must not keep, and then no room to keep anything."""

import json
import resource
import socket
import subprocess
from contextlib import contextmanager
from http.client import HTTPResponse

import httpx2
import pytest

from tests.support.agents import agent_file
from tests.support.console import HARNESS, Console
from tests.support.model_server import ModelServer, say

CHAT = "/gateway/support/v1/chat/completions"
HELLO = {"model": "any", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Console(tmp_path_factory.mktemp("served") / "home") as console, ModelServer() as model:
        console.model = model
        console.apply(agent_file(model, '[agents.support]\nmodel = "main"\nexternal = true'))
        yield console.start()


@pytest.fixture
def script(served):
    headers = {"authorization": f"Bearer {served.token}"}
    with httpx2.Client(base_url=served.url, headers=headers, trust_env=False, timeout=60) as client:
        yield client


def answer_to_a_beginning(console, path, *headers, body=b""):
    """The answer that comes although the request is never finished."""
    head = "\r\n".join([f"POST {path} HTTP/1.1", "Host: localhost", *headers, "", ""])
    with socket.create_connection(("127.0.0.1", console.port), timeout=30) as connection:
        connection.sendall(head.encode() + body)
        response = HTTPResponse(connection)
        response.begin()
        return response.status, response.read().decode()


def events(text):
    return {"events": [{"event_type": "USER_MSG", "payload": {"text": text}}]}


def test_a_body_is_refused_before_it_has_arrived(served, script):
    token, chunked = f"Authorization: Bearer {served.token}", "Transfer-Encoding: chunked"
    megabyte = b"100000\r\n" + b" " * 2**20 + b"\r\n"

    status, text = answer_to_a_beginning(served, CHAT, token, "Content-Length: 40000000")
    assert (status, json.loads(text)["error"]["code"]) == (413, "request_too_large")
    status, text = answer_to_a_beginning(served, "/api/v1/import", "Content-Length: 100000001")
    assert (status, "harness import" in json.loads(text)["detail"]) == (413, True)
    assert json.loads(text)["code"] == "too_large"
    assert answer_to_a_beginning(served, "/api/v1/x", token, chunked, body=megabyte * 33)[0] == 413

    stranger = "Authorization: Bearer wrong", "Cookie: harness_session=wrong-as-well"
    assert answer_to_a_beginning(served, "/import/", *stranger, "Content-Length: 2000000")[0] == 401
    assert answer_to_a_beginning(served, "/api/v1/x", chunked, body=megabyte)[0] == 401

    # This client reads nothing until it has sent everything.
    assert script.post("/api/v1/sessions", content=b" " * 40_000_000).status_code == 413
    padded = (piece for piece in (b" " * 2_000_000, b'{"name": "roomy"}'))
    assert script.post("/api/v1/sessions", content=padded).json()["name"] == "roomy"


@contextmanager
def no_room(console):
    """Like a full disk, this fails the server's writes to any file, and it needs no privilege."""
    pid, size = console.process.pid, resource.RLIMIT_FSIZE
    before = resource.prlimit(pid, size)
    resource.prlimit(pid, size, (0, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, size, before)


def test_with_no_room_nothing_is_acknowledged_and_with_room_it_carries_on(served, script, needs):
    needs(hasattr(resource, "prlimit"), "Linux")
    served.post("/sessions", {"name": "notes"})
    served.post("/sessions/notes/events", events("Before"))
    script.get(served.link, follow_redirects=True)
    form = {"text": "Lost", "csrfmiddlewaretoken": script.cookies["harness_csrf"]}
    append = "/api/v1/sessions/notes/events"

    with no_room(served):
        answers = [
            script.post(append, json=events("Lost")),
            script.post(append, json=events("Lost"), headers={"idempotency-key": "again"}),
            script.post(append, json=events("A blob. " * 10_000)),
            script.post(append, json=events("A body that needs a file. " * 10_000)),
            script.post("/api/v1/import", json=HELLO),
            script.post("/api/v1/memories", json={"memories": [{"text": "A", "scope": "shared"}]}),
            script.post(CHAT, json=HELLO),
            script.post("/sessions/notes/say", data=form),
        ]
        assert [answer.status_code for answer in answers] == [503] * len(answers)
        assert all(answer.json()["detail"] for answer in answers[:-2])
        assert "Try again later" in answers[-1].text
        assert served.model.requests == []

    full = no_room(served)
    served.model.script(lambda body: full.__enter__() or say("This cannot be logged."))
    streamed = script.post(CHAT, json=HELLO | {"stream": True}).text
    full.__exit__(None, None, None)
    assert "console_unavailable" in streamed
    assert "[DONE]" not in streamed

    assert script.post(
        append, json=events("After"), headers={"idempotency-key": "again"}
    ).is_success
    assert [event["payload"]["text"] for event in served.events("notes")] == ["Before", "After"]
    assert served.finished(served.post("/agents/fleet/runs", {"input": "Hi"}))["status"] == "done"


def test_a_command_with_no_room_fails_with_a_sentence(served):
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *HARNESS]
    failed = subprocess.run(
        [*limited, "token", "create", "lost", "--role", "viewer"],
        env=served.env,
        capture_output=True,
        text=True,
    )

    assert (failed.returncode, failed.stdout) == (1, "")
    assert "cannot be used" in failed.stderr
    assert "Traceback" not in failed.stderr
