"""A program that was written against the release, run on today's console."""

import json
import subprocess
import sys

from tests.released.scene import PROGRAM, fetch, rebuilt, run
from tests.released.surface import ROOT
from tests.support.model_server import call, say

AGENTS = """
models.main = {{ base_url = "{url}/v1", model = "plain" }}
agents.outside = {{ model = "main", external = true }}

[agents.helper]
model = "main"
instructions = "Help."
memory = false
tools = [{{ name = "refund", python = "shop:refund" }}]
"""


def install(console, model):
    console.env |= {"PYTHONPATH": f"{ROOT}:{PROGRAM}", "HARNESS_EXTRA_APPS": "deploys"}
    console.apply(AGENTS.format(url=model.url))


def test_a_script_appends_builds_a_context_and_reads_a_reply_its_own_way(console, model):
    install(console, model)
    model.script(say("It is live."))

    done = subprocess.run(
        [sys.executable, PROGRAM / "main.py"], env=console.env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["appended"] == [1, "script", 2, True]
    assert found["context_at"] == [1, 2]
    assert found["messages"][0] == {"role": "user", "content": "Deploy the search."}
    assert "search was deployed." in found["messages"][1]["content"]
    assert found["reply"] == "IT IS LIVE."
    assert found["archivable"] == ["USER_MSG"]


def test_an_app_gives_agents_its_event_type_and_its_tools(console, model):
    install(console, model)
    console.start()
    deployed = {"event_type": "DEPLOYED", "payload": {"service": "billing"}}
    model.script(call("list_deploys"), call("refund", order=3), say("Done."))

    console.post("/sessions/helper/events", {"events": [deployed]})
    run(console, "helper", "Go on.")

    results = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
    assert results == ["billing", "Order 3 was refunded."]
    assert "billing was deployed." in console.run("replay", "helper").stdout
    assert rebuilt(console) == 3
    headers = {"authorization": f"Bearer {console.token}"}
    offered = fetch(console, "/gateway/outside/v1/models", headers=headers).json()
    assert [each["id"] for each in offered["data"]] == ["plain"]
