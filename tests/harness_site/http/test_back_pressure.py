"""A real server, with readers who stop reading, and with more clients than it has files for."""

import json
import resource
import sys
import threading
from contextlib import ExitStack, closing
from http.client import IncompleteRead

import httpx2
import psycopg
import pytest
from django.db import connection
from websockets.sync.client import connect

from tests.support import console as consoles
from tests.support.agents import agent_file
from tests.support.console import Console, eventually
from tests.support.model_server import ModelServer, say, stream
from tests.support.pages import pieces
from tests.support.readers import answer_on, ask, status_of
from tests.support.servers import drop_database, new_database

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc.")]

EVENTS = 1250
STREAM, EXPORT = "/api/v1/sessions/big/stream", "/api/v1/export?session=big"
CHAT = "/gateway/support/v1/chat/completions"
HELLO = {"model": "any", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
SUPPORT = '[agents.support]\nmodel = "main"\nexternal = true'


def write(console, name, count):
    """Append so many messages of 16 kB."""
    event = {"event_type": "USER_MSG", "payload": {"text": "word " * 3200}}
    console.post(f"/sessions/{name}/events", {"events": [event] * count})


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ExitStack() as stack:
        console = Console(tmp_path_factory.mktemp("served") / "home")
        if connection.vendor == "postgresql":
            url = new_database(console.env["TEST_DATABASE_URL"])
            stack.callback(drop_database, url)
            console.env |= {"HARNESS_DATABASE_URL": url, "HARNESS_WORKERS": "2"}
            console.env["HARNESS_DATABASE_CONNECTIONS"] = "10"  # The stalled would take them all.
        stack.enter_context(console)
        console.model = stack.enter_context(ModelServer())
        console.apply(agent_file(console.model, SUPPORT))
        console.start().post("/sessions", {"name": "big"})
        for _ in range(10):
            write(console, "big", EVENTS // 10)
        yield console
        assert "Traceback" not in console.errors


def seqs_in(response):
    """Read a stream or an export as far as the session's last event."""
    found = []
    while len(found) < EVENTS:
        if (line := response.readline()).startswith((b"data:", b"{")):
            found.append(json.loads(line.removeprefix(b"data:"))["seq"])
        assert line
    return found


def open_transactions(console):
    if not (url := console.env.get("HARNESS_DATABASE_URL")):
        return 0
    query = (
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND xact_start < now()"
    )
    with psycopg.connect(url) as database:
        return len(database.execute(query).fetchall())


@pytest.mark.parametrize("path", [STREAM, EXPORT])
def test_stalled_readers_hold_little_and_delay_nobody_and_can_read_on(served, path):
    everything = list(range(1, EVENTS + 1))
    with ExitStack() as stack:

        def reader():
            return stack.enter_context(answer_on(stack.enter_context(ask(served, path))))

        assert seqs_in(reader()) == everything
        memory, threads = status_of(served, "VmRSS"), status_of(served, "Threads")
        stalled = [reader() for _ in range(10)]
        for _ in range(2):
            assert seqs_in(reader()) == everything

        assert status_of(served, "VmRSS") - memory < 100_000  # Ten whole copies are 200 MB.
        eventually(lambda: status_of(served, "Threads") < threads + 8)
        eventually(lambda: not open_transactions(served))
        assert seqs_in(stalled[0]) == everything


def test_nothing_is_drawn_for_a_stalled_page_until_it_reads_again(served):
    served.post("/sessions", {"name": "live"})
    cookie = httpx2.get(served.link, trust_env=False).cookies["harness_session"]

    def page():
        return connect(
            f"ws://127.0.0.1:{served.port}/sessions/live/live?after=0",
            origin=served.url,
            additional_headers={"cookie": f"harness_session={cookie}"},
            max_queue=1,
            proxy=None,
        )

    def rows_through(socket, last):
        """Return the names of the rows in each message that has any."""
        found, parts = [], ""
        while True:
            message = json.loads(socket.recv(60))
            if "part" in message:
                parts += message["part"]
                if message["more"]:
                    continue
                message, parts = json.loads(parts), ""
            found += [list(pieces(message["pieces"]))] if "pieces" in message else []
            if message["cursor"] == last:
                return found

    with page() as stalled, page() as healthy:
        for batch in range(1, 13):
            write(served, "live", 30)
            assert len(rows_through(healthy, batch * 30)) == 1
        late = rows_through(stalled, 360)

    assert [name for names in late for name in names] == [f"event-{n}" for n in range(1, 361)]
    assert len(late) < 12


def test_a_reader_who_never_reads_again_is_dropped_and_the_model_is_not_read_ahead(
    console, model, monkeypatch
):
    impatient = (
        "from harness_site.http import back_pressure; back_pressure.STALL_SECONDS = 1;"
        "from harness_site.cli import main; main()"
    )
    monkeypatch.setattr(consoles, "HARNESS", [sys.executable, "-c", impatient])
    console.apply(agent_file(model, SUPPORT))
    console.start()
    chunk = {"choices": [{"index": 0, "delta": {"content": "a"}}], "padding": "a" * 50_000}
    sent = []
    model.script(stream(*[chunk] * 1000).pausing(sent.append))

    body = json.dumps(HELLO).encode()
    with ask(console, CHAT, "X-Harness-Session: chat", body=body) as stalled:
        assert model.hung_up.wait(60)
        with pytest.raises((ConnectionResetError, IncompleteRead)), answer_on(stalled) as answer:
            answer.read()

    assert len(sent) < 500
    eventually(lambda: "client hung up" in json.dumps(console.events("chat")))


def test_past_the_limit_on_open_files_the_answer_is_503_and_pages_still_open(served):
    pid, files = served.process.pid, resource.RLIMIT_NOFILE
    before, go_on = resource.prlimit(pid, files), threading.Event()
    served.model.respond = lambda body: say("Hello, slowly.").pausing(lambda sent: go_on.wait(60))
    with ExitStack() as stack:
        stack.callback(go_on.set)
        stack.callback(resource.prlimit, pid, files, before)
        resource.prlimit(pid, files, (256, before[1]))
        body = json.dumps(HELLO).encode()
        clients = [
            stack.enter_context(ask(served, CHAT, f"X-Harness-Session: s{n}", body=body))
            for n in range(90)
        ]
        answers = [stack.enter_context(closing(answer_on(client))) for client in clients]

        assert {answer.status for answer in answers} == {200, 503}
        refused = [answer for answer in answers if answer.status == 503]
        assert all(b"256 open files" in answer.read() for answer in refused)
        assert served.get("/sessions/big")["name"] == "big"
        go_on.set()
        assert all(b"[DONE]" in answer.read() for answer in answers if answer.status == 200)
        with ask(served, CHAT, body=body) as client, answer_on(client) as answer:
            assert b"[DONE]" in answer.read()


def test_the_limit_on_open_files_is_raised_at_start(console, monkeypatch):
    limited = ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh", *consoles.HARNESS]
    monkeypatch.setattr(consoles, "HARNESS", limited)
    soft, hard = resource.prlimit(console.start().process.pid, resource.RLIMIT_NOFILE)
    assert soft == min(hard, 65_536)
