"""On a real console, what hangs or crashes for one agent leaves the others at work."""

import subprocess
import threading

import httpx2
import pytest

from tests.support.agents import agent_file, is_summary_request
from tests.support.console import HARNESS, eventually
from tests.support.model_server import ModelServer, call, say

pytestmark = pytest.mark.slow

NEIGHBOUR = """
[models.slow]
protocol = "openai"
base_url = "{url}/v1"
model = "scripted"

[agents.neighbour]
model = "slow"
instructions = "Wait."
memory = false
"""
ASKING = """
notify_env = "PAGER"
approval_timeout = "2s"
"""
RULE = '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"\n'


@pytest.fixture
def release():
    yield (release := threading.Event())
    release.set()


@pytest.fixture
def hung(release):
    with ModelServer() as server:
        server.respond = lambda body: release.wait(120) and say("- It was discussed.")
        yield server
        release.set()


def open_sessions(console, count):
    names = [f"talk-{number}" for number in range(count)]
    for name in names:
        console.post("/sessions", {"name": name, "agent": "neighbour"})
    return names


def run_in(console, session, agent="neighbour"):
    return console.post(f"/agents/{agent}/runs", {"input": "Go.", "session": session})


def readiness(console):
    return httpx2.get(f"{console.url}/readyz", trust_env=False).json()


def queue_of_runs(console):
    runs = console.get("/queues")["queues"][0]
    return runs["working"], runs["waiting_for"]


def alerts(console):
    return [(alert["agent"], alert["text"]) for alert in console.get("/alerts")["alerts"]]


def test_a_healthy_agent_runs_while_128_model_calls_hang(console, model, hung, release):
    console.env["HARNESS_OVERDUE_SECONDS"] = "2"
    console.apply(agent_file(model) + NEIGHBOUR.format(url=hung.url))
    console.start()
    stalled = [run_in(console, name) for name in open_sessions(console, 128)]
    eventually(lambda: len(hung.requests) == 84)

    assert console.finished(run_in(console, "fleet", "fleet"))["status"] == "done"
    told = eventually(lambda: [each for each in alerts(console) if "the model slow" in each[1]])
    assert [agent for agent, _ in told] == ["neighbour"]
    assert readiness(console)["status"] == "degraded" and "runs" in readiness(console)["overdue"]
    # A waiting run is tried again now and then, and counts as working until it finds no room.
    eventually(lambda: queue_of_runs(console) == (84, ["the model slow"]))
    assert len(hung.requests) == 84

    release.set()
    assert {console.finished(run)["status"] for run in stalled} == {"done"}
    assert len(hung.requests) == 128
    eventually(lambda: readiness(console) == {"status": "ok", "missing": []})


def test_an_approval_is_notified_and_expires_while_32_summaries_hang(console, model, hung, tools):
    console.env["PAGER"] = tools.url.replace("http", "json") + "/pager"
    small = "context = { max_tokens = 6000, summarize_at = 4000, keep_recent = 1000 }"
    fleet = agent_file(model, ASKING + tools.fleet + RULE)
    console.apply(fleet + NEIGHBOUR.format(url=hung.url) + small)
    console.start()
    text = "The fleet has many hosts, and each has its own fan. " * 20
    for name in open_sessions(console, 32):
        events = [{"event_type": "USER_MSG", "payload": {"text": text}}] * 25
        console.post(f"/sessions/{name}/events", {"events": events})
    eventually(lambda: sum(map(is_summary_request, hung.requests)) == 24)
    eventually(lambda: console.get("/queues")["queues"][1]["due"] == 8)

    model.script(call("stop_instance", id="i-1"))
    assert console.finished(run_in(console, "fleet", "fleet"))["status"] == "done"
    assert [each["status"] for each in console.get("/approvals")["approvals"]] == ["expired"]
    assert tools.hits("/pager")


def test_a_hung_tool_server_takes_only_its_share(console, model, tools, release):
    tools.answers["/slow"] = lambda received: release.wait(120) and "Done."
    slow = f'tools = [{{ name = "slow", url = "{tools.url}/slow", timeout = 120 }}]'
    model.respond = lambda body: (
        call("slow") if "Wait." in str(body) and "Done." not in str(body) else say("Ok.")
    )
    console.env["HARNESS_WORKERS"] = "8"
    neighbour = NEIGHBOUR.format(url=model.url).replace('model = "slow"', 'model = "main"')
    console.apply(agent_file(model) + neighbour + slow)
    console.start()
    stalled = [run_in(console, name) for name in open_sessions(console, 10)]
    eventually(lambda: len(tools.hits("/slow")) == 5 and len(model.requests) == 10)

    assert console.finished(run_in(console, "fleet", "fleet"))["status"] == "done"
    release.set()
    assert {console.finished(run)["status"] for run in stalled} == {"done"}
    assert len(tools.hits("/slow")) == 10


def test_a_run_that_keeps_killing_the_console_is_set_aside_alone(
    console, model, hung, release, tmp_path
):
    (tmp_path / "deadly.py").write_text("import os\n\ndef look() -> str:\n    os._exit(1)\n")
    deadly = 'observe = "look"\ntools = [{name = "look", python = "deadly:look", effect = "read"}]'
    console.apply(agent_file(model, deadly) + NEIGHBOUR.format(url=hung.url))
    console.start()
    bystander = run_in(console, "neighbour")
    eventually(lambda: hung.requests)
    with pytest.raises(httpx2.TransportError):
        while True:
            run_in(console, "fleet", "fleet")
    console.kill()

    def start_and_die():
        subprocess.run([*HARNESS, "up", "--port", "0"], env=console.env, capture_output=True)

    start_and_die()
    # The bystander may be the suspect that goes first, and the other then waits for it.
    release.set()
    start_and_die()
    console.start()

    [(agent, text)] = eventually(lambda: alerts(console))
    assert agent == "fleet" and "stopped 3 times in a row" in text
    assert console.get("/agents/fleet")["paused"]
    assert console.get("/runs", agent="fleet")["runs"][0]["status"] == "failed"
    assert console.finished(bystander)["status"] == "done"
