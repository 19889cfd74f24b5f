import gzip
import json
import socket
import threading
import time
import tracemalloc
from contextlib import suppress
from itertools import chain, repeat

import pytest

from agents_app.oversight.approvals import pending
from tests.agents_app.tools.runs import result_of
from tests.support.agents import events, make_agent, said

pytestmark = pytest.mark.usefixtures("db")

OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"
TOKEN = "ft-" + "k4" * 12


def tool(url, keys=""):
    return f'[[agents.fleet.tools]]\nname = "api"\nurl = "{url}"\n{keys}'


@pytest.fixture
def raw():
    """`raw(chunks)` gives the address of a server that answers once, with exactly those bytes."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve(chunks, pause):
            with suppress(OSError), listener.accept()[0] as peer:
                peer.recv(65_536)
                for chunk in chunks() if callable(chunks) else chunks:
                    peer.sendall(chunk)
                    time.sleep(pause)
                peer.shutdown(socket.SHUT_WR)
                while peer.recv(65_536):
                    pass

        def start(chunks, pause=0):
            threading.Thread(target=serve, args=(chunks, pause), daemon=True).start()
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield start


def test_a_write_carries_its_body_credentials_and_idempotency_key(model, tools, monkeypatch):
    monkeypatch.setenv("FLEET_TOKEN", TOKEN + "\n")
    keys = 'bearer_env = "FLEET_TOKEN"\nheaders = { X-Team = " ops " }'
    agent = make_agent(model, tool(tools.url + "/stop/{id}", keys))

    result_of(agent, model, "api", id="i-1", force=True)

    [request], [call] = tools.received, events(agent.main_session, "TOOL_CALL")
    assert (request.method, request.target, request.body) == ("POST", "/stop/i-1", {"force": True})
    assert request.headers["authorization"] == f"Bearer {TOKEN}"
    assert request.headers["x-team"] == "ops"
    assert request.headers["idempotency-key"] == call.event_id


def test_secrets_are_neither_stored_nor_logged_in_the_clear(model, tools):
    secret = "zq-" + "m7" * 8
    tools.answers["/"] = lambda request: f"You sent {request.headers['x-api-key']}"
    agent = make_agent(model, tool(tools.url, f'headers = {{ X-Api-Key = "{secret}" }}'))

    assert result_of(agent, model, "api").text.startswith("You sent [masked:")
    assert tools.received[0].headers["x-api-key"] == secret
    logged = [event.stored for event in events(agent.main_session)]
    assert secret not in str([agent.stored_definition, logged, model.requests])


@pytest.mark.parametrize(("token", "cause"), [("", "is not set"), ("a\nb: c", "not one line")])
def test_an_unusable_token_sends_nothing(model, tools, monkeypatch, token, cause):
    monkeypatch.setenv("FLEET_TOKEN", token)
    agent = make_agent(model, tool(tools.url, 'bearer_env = "FLEET_TOKEN"'))

    result = result_of(agent, model, "api")

    assert (result.is_error, result.outcome, tools.received) == (True, None, [])
    assert cause in result.text


@pytest.mark.parametrize(
    ("template", "arguments", "target"),
    [
        ("/a/{id}/b", {"id": "../x?y#z é%"}, "/a/..%2Fx%3Fy%23z%20%C3%A9%25/b"),
        ("/a/{id}", {"id": "{id}"}, "/a/%7Bid%7D"),
        ("/a?q={q}&n=1", {"q": "x&n=2"}, "/a?q=x%26n%3D2&n=1"),
        ("/a?q={q}", {"q": "."}, "/a?q=."),
        ("/a?n=1#top", {"t": ["x y", 2], "on": True, "no": None}, "/a?n=1&t=x%20y&t=2&on=true"),
    ],
)
def test_arguments_stay_in_their_place_in_the_address(model, tools, template, arguments, target):
    agent = make_agent(model, tool(tools.url + template, 'method = "get"'))
    result_of(agent, model, "api", **arguments)
    assert [request.target for request in tools.received] == [target]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"id": ".."}, "another address"),
        ({"id": ""}, "another address"),
        ({}, "required"),
        ({"id": "a", "team": "other"}, "fixed by the tool"),
        ({"id": "[masked:api-key]"}, "masked secret"),
        ({"id": "a" * 70_000}, "too long"),
    ],
)
def test_arguments_that_cannot_be_sent_are_refused(model, tools, arguments, cause):
    agent = make_agent(model, tool(tools.url + "/a/{id}?team=ops", 'method = "GET"'))

    assert cause in result_of(agent, model, "api", **arguments).text
    assert tools.received == []


@pytest.mark.parametrize(
    ("body", "expression", "shown"),
    [
        ({"a": 1, "b": [2]}, "{n: a}", '{"n":1}'),
        ({"a": 0}, "a", "0"),
        ({"a": 1}, "z", 'The tool\'s `select` matched nothing. The answer:\n{"a": 1}'),
        ("plain", "a", "The tool's `select` needs JSON. The answer:\nplain"),
        ({"a": 1}, "length(a)", "The tool's `select` failed"),
    ],
)
def test_select_narrows_what_the_model_sees_but_not_the_log(model, tools, body, expression, shown):
    tools.answers["/"] = body
    agent = make_agent(model, tool(tools.url, f'select = "{expression}"'))

    assert result_of(agent, model, "api").text in (body, json.dumps(body))
    assert said(model.requests[-1], "tool")[0].startswith(shown)


@pytest.mark.parametrize(
    ("answer", "text", "outcome"),
    [
        ((204, ""), "HTTP 204 No Content", None),
        ((500, "Broken."), "HTTP 500 Internal Server Error\nBroken.", None),
        ((404, "x" * 500), "HTTP 404 Not Found\n" + "x" * 100, None),
        ((200, "x" * 101), "over the limit of 100 bytes", None),
        ((307, "", {"Location": "/b"}), "Redirects are not followed. Location: /b", None),
        ((200, "plain", {"Content-Encoding": "gzip"}), "ran, but its answer cannot be", None),
        ((502, ""), "HTTP 502", "unknown"),
        ((504, ""), "HTTP 504", "unknown"),
        (..., "The connection broke", "unknown"),
        ((200, "half", {"Content-Length": 50}), "The connection broke", "unknown"),
    ],
)
def test_a_writes_outcome_is_unknown_only_if_its_answer_is_lost(
    model, tools, answer, text, outcome
):
    tools.answers["/"] = answer
    agent = make_agent(model, tool(tools.url, "max_bytes = 100"))

    result = result_of(agent, model, "api")

    assert text in result.text
    assert (result.outcome, pending().count(), len(tools.received)) == (outcome, bool(outcome), 1)


def test_a_write_that_never_connected_is_a_plain_error(model):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        agent = make_agent(model, tool(f"http://127.0.0.1:{deaf.getsockname()[1]}/"))
        result = result_of(agent, model, "api")

    assert (result.is_error, result.outcome) == (True, None)
    assert result.text.startswith("Could not connect")


@pytest.mark.parametrize("start", [OK + b"X-Slow: ", OK + b"\r\n"], ids=["headers", "body"])
def test_a_slow_drip_ends_at_the_time_limit(model, raw, start):
    url = raw([start, *repeat(b"x", 200)], pause=0.05)
    agent = make_agent(model, tool(url, 'method = "GET"\ntimeout = "2s"'))

    result = result_of(agent, model, "api")

    assert (result.text, result.outcome) == ("No answer within 2s.", None)


@pytest.mark.parametrize(
    ("start", "filling"),
    [
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
        (OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"")[:10], b"\0\0\0\xff\xff"),
    ],
    ids=["interim answers", "empty blocks"],
)
def test_a_flood_that_says_nothing_is_not_read_past_the_time_limit(model, raw, start, filling):
    hung_up = threading.Event()

    def flood():
        try:
            yield from chain([start], repeat(filling * 100))
        finally:
            hung_up.set()

    agent = make_agent(model, tool(raw(flood, pause=0.01), 'method = "GET"\ntimeout = "1s"'))

    assert result_of(agent, model, "api").text == "No answer within 1s."
    assert hung_up.wait(20)


def test_an_endless_answer_ends_at_the_size_limit(model, raw):
    agent = make_agent(model, tool(raw(chain([OK + b"\r\n"], repeat(b"x" * 65_536)))))
    assert "over the limit of 8,000,000 bytes" in result_of(agent, model, "api").text


def test_an_answer_that_is_compressed_twice_is_not_unpacked(model, raw):
    twice = gzip.compress(gzip.compress(b"Hello"))
    url = raw([OK + b"Content-Encoding: gzip, gzip\r\n\r\n" + twice])
    assert "more than once" in result_of(make_agent(model, tool(url)), model, "api").text


def test_a_compressed_bomb_is_never_unpacked_whole(model, raw):
    megabyte = gzip.compress(b" " * 1_000_000)
    url = raw([OK + b"Content-Encoding: gzip\r\n\r\n" + megabyte * 2000])
    agent = make_agent(model, tool(url))

    tracemalloc.start()
    try:
        result = result_of(agent, model, "api")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert "over the limit of 8,000,000 bytes" in result.text
    assert peak < 100_000_000


@pytest.mark.parametrize(
    ("kind", "content", "text"),
    [
        ("text/plain; charset=latin-1", "größe".encode("latin-1"), "größe"),
        ("application/json", '"größe"'.encode("utf-8-sig"), '"größe"'),
        ("application/json", '"größe"'.encode("utf-16"), '"größe"'),
        ("text/plain; charset=martian", "größe".encode(), "größe"),
        ("text/plain; charset=hex", "größe".encode(), "größe"),
        ("text/plain", b"a\xffb\0", "a\ufffdb\0"),
        ("audio/wav", b"RIFF\0\0", "[audio/wav: 6 bytes of binary data, not shown]"),
        ("text/plain", b"\1" * 3_000_000, "The tool ran, but its answer is too large to log."),
    ],
    ids=["latin-1", "bom", "utf-16", "unknown", "not text", "broken", "binary", "escapes"],
)
def test_an_answer_in_any_encoding_becomes_text(model, raw, kind, content, text):
    url = raw([OK + f"Content-Type: {kind}\r\n\r\n".encode() + content])
    assert result_of(make_agent(model, tool(url)), model, "api").text == text
