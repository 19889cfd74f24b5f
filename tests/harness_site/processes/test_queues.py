"""No queue starves another, on a real worker with as few threads as it can have."""

import threading

import pytest

from tests.support.agents import agent_file, is_summary_request
from tests.support.console import eventually
from tests.support.memories import is_extraction
from tests.support.model_server import say

pytestmark = pytest.mark.slow

SETTINGS = """
memory_idle = 0
summary_wait = "1h"
[agents.fleet.context]
max_tokens = 6000
summarize_at = 4000
keep_recent = 1000
"""


def test_a_run_and_the_summary_that_it_awaits_pass_jobs_that_hang(console, model):
    release = threading.Event()

    def respond(body):
        if is_extraction(body):
            release.wait(120)
        return say("- The fleet was discussed." if is_summary_request(body) else "Done.")

    def say_in(name, count):
        text = "The fleet has many hosts, and each has its own fan. " * 20
        events = [{"event_type": "USER_MSG", "payload": {"text": text}}] * count
        console.post(f"/sessions/{name}/events", {"events": events})

    model.respond = respond
    console.env["HARNESS_WORKERS"] = "3"
    console.apply(agent_file(model, SETTINGS))
    console.start()
    for number in range(5):
        console.post("/sessions", {"name": f"talk-{number}", "agent": "fleet"})
        say_in(f"talk-{number}", 1)
    eventually(lambda: any(map(is_extraction, model.requests)))

    say_in("fleet", 40)
    run = console.post("/agents/fleet/runs", {"input": "Carry on."})

    assert console.finished(run)["status"] == "done"
    summaries = [e for e in console.events("fleet") if e["event_type"] == "SUMMARY"]
    assert "- The fleet was discussed." in summaries[0]["payload"]["text"]
    assert sum(map(is_extraction, model.requests)) == 1
    release.set()
