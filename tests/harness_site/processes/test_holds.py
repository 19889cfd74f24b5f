"""Held calls on real processes, in both modes: time-outs, `kill -9`, a stop, and open files."""

import itertools
import json
import queue
import sqlite3
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import anthropic
import httpx2
import openai
import psycopg
import pytest

from agents_app.models import HeldRequest
from tests.support.console import HARNESS, Console, eventually
from tests.support.model_server import call, interleaved, say

pytestmark = pytest.mark.slow

AGENT = """
[models.openai]
base_url = "{url}/v1"
model = "openai"
[models.anthropic]
protocol = "anthropic"
base_url = "{url}"
model = "anthropic"
[agents.coder]
model = "openai"
models = ["anthropic"]
external = true
rules = [{{ tool = "drop_table", then = "ask" }}]
"""
LEASED = f"SELECT count(*) FROM {HeldRequest._meta.db_table} WHERE lease_until > "


class Embedded:
    def __init__(self, console):
        self.console = self.serving = console.start()

    def replace(self):
        self.console.kill()
        self.console.start()

    def connected(self):
        with closing(sqlite3.connect(self.console.home / "harness.sqlite3")) as database:
            return database.execute(LEASED + "datetime('now')").fetchone()[0]


class ScaledOut:
    """Each web process serves the clients in its turn. The person uses one that stays up."""

    def __init__(self, cluster):
        self.console = cluster
        *self._turns, _, _ = cluster.start(*["web"] * 4, "worker", "beat")
        self.serving = self._turns.pop()

    def replace(self):
        self.serving = self._turns.pop()

    def connected(self):
        with psycopg.connect(self.console.env["HARNESS_DATABASE_URL"]) as database:
            return database.execute(LEASED + "now()").fetchone()[0]


def chat(url, options, history, streams):
    api = openai.OpenAI(base_url=f"{url}/v1", **options).chat.completions
    if streams:
        with api.stream(model="openai", messages=history) as stream:
            reply = stream.get_final_completion()
    else:
        reply = api.create(model="openai", messages=history)
    return [each.function.name for each in reply.choices[0].message.tool_calls]


def responses(url, options, history, streams):
    api = openai.OpenAI(base_url=f"{url}/v1", **options).responses
    if streams:
        with api.stream(model="openai", input=history) as stream:
            reply = stream.get_final_response()
    else:
        reply = api.create(model="openai", input=history)
    return [item.name for item in reply.output if item.type == "function_call"]


def messages(url, options, history, streams):
    api = anthropic.Anthropic(base_url=url, **options).messages
    if streams:
        with api.stream(model="anthropic", messages=history, max_tokens=100) as stream:
            reply = stream.get_final_message()
    else:
        reply = api.create(model="anthropic", messages=history, max_tokens=100)
    return [block.name for block in reply.content if block.type == "tool_use"]


class Client(httpx2.HTTPTransport):
    """An official SDK, behind a balancer that lets each attempt through when the test says so.

    The SDK repeats a plain request by itself. A stream that breaks is repeated by its program,
    and then nothing says that it is a repeat.
    """

    def __init__(self, site, ask, streams, is_named):
        super().__init__(verify=False)  # Plain HTTP: this only saves loading the certificates.
        name = f"{ask.__name__}-{streams}-{is_named}"
        options = {
            "api_key": site.console.token,
            "http_client": httpx2.Client(transport=self, trust_env=False),
            "default_headers": {"X-Harness-Session": name} if is_named else {},
            "timeout": 1,
            "max_retries": 0 if streams else 4,
        }
        history = [{"role": "user", "content": f"Tidy up {name}."}]
        self._ask = lambda: ask(f"{site.console.url}/gateway/coder", options, history, streams)
        self._tries = 5 if streams else 1
        self._permits, self._is_back = queue.Queue(), threading.Event()
        self.is_anonymous = streams and not is_named
        self.site, self.calls = site, Future()
        threading.Thread(target=self._run, daemon=True).start()

    def wait_until_back(self):
        eventually(lambda: self._is_back.is_set() or self.calls.done())
        assert not self.calls.done(), self.calls.result()

    def attempt(self, *, times_out=False):
        self.wait_until_back()
        self._is_back.clear()
        self._permits.put(times_out)

    def handle_request(self, request):
        self._is_back.set()
        if not self._permits.get():
            request.extensions["timeout"] = httpx2.Timeout(60).as_dict()
        request.url = request.url.copy_with(port=self.site.serving.port)
        return super().handle_request(request)

    def _run(self):
        for _ in range(self._tries):
            try:
                return self.calls.set_result(self._ask())
            except Exception as error:
                last = error
        return self.calls.set_exception(last)


@pytest.fixture
def console(tmp_path):
    with Console(tmp_path / "home") as console:
        yield console


def define(console, model):
    model.respond = interleaved(say("I will drop it."), call("drop_table", table="customers"))
    console.apply(AGENT.format(url=model.url))


def cards(console):
    return console.get("/approvals", limit=200)["approvals"]


@pytest.mark.parametrize("mode", ["console", "cluster"], ids=["embedded", "scaled out"])
def test_a_held_call_outlasts_time_outs_kills_and_a_stop_with_one_card_and_one_model_call(
    request, model, mode
):
    console = request.getfixturevalue(mode)
    console.env |= {"HARNESS_LEASE_SECONDS": "3", "HARNESS_STOP_SECONDS": "600"}
    site = Embedded(console) if mode == "console" else ScaledOut(console)
    define(console, model)
    kinds = itertools.product((chat, responses, messages), (True, False), (True, False))
    clients = [Client(site, *kind) for kind in kinds]

    def wait(those):
        for client in those:
            client.attempt()
        eventually(lambda: site.connected() == len(those))

    def time_out(those):
        for client in those:
            client.attempt(times_out=True)
        for client in those:
            client.wait_until_back()
        eventually(lambda: site.connected() == 0)

    wait(clients)
    site.serving.kill()
    site.replace()
    # Until the dead process's lease ends, an anonymous client would be taken for a stranger.
    time_out([client for client in clients if not client.is_anonymous])
    time_out([client for client in clients if client.is_anonymous])

    wait(clients)
    site.serving.process.terminate()
    assert site.serving.process.wait(timeout=30) == 0
    assert site.connected() == 0
    site.replace()
    time_out(clients)

    console.post("/approvals", {"decision": "approve", "ids": [c["id"] for c in cards(console)]})
    site.serving.kill()
    site.replace()
    for client in clients:
        client.attempt()

    assert [client.calls.result(30) for client in clients] == [["drop_table"]] * len(clients)
    sessions = {card["session"] for card in cards(console)}
    assert len(cards(console)) == len(sessions) == len(model.requests) == len(clients)
    for session in sessions:
        types = [event["event_type"] for event in console.events(session)]
        assert types.count("TOOL_STARTED") == 1
    console.run("verify")
    assert "Traceback" not in console.errors


def test_holds_may_outnumber_the_shells_limit_on_open_files(console, model, monkeypatch):
    how_many = 40
    define(console, model)
    limited = ["sh", "-c", f'ulimit -Sn {how_many} && exec "$@"', "sh", *HARNESS]
    monkeypatch.setattr("tests.support.console.HARNESS", limited)
    console.start()

    with ExitStack() as stack:
        for number in range(how_many):
            client = stack.enter_context(closing(HTTPConnection("127.0.0.1", console.port, 30)))
            history = [{"role": "user", "content": f"Tidy up database {number}."}]
            body = json.dumps({"messages": history, "stream": True})
            headers = {"authorization": f"Bearer {console.token}"}
            client.request("POST", "/gateway/coder/v1/chat/completions", body, headers)
            assert stack.enter_context(client.getresponse()).status == 200
        eventually(lambda: len(cards(console)) == how_many)
