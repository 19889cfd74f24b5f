"""`harness move`, from a real embedded console to a real cluster."""

import shutil

import httpx2
import pytest

from tests.support.agents import agent_file
from tests.support.console import eventually
from tests.support.model_server import call, say

pytestmark = pytest.mark.slow

API_KEY = "the-key-of-the-model-server"
TEXTS = ("An airship\tleft \\N\n at \0 noon 🎈", "zeppelin " * 40_000, "Take this back.")
READINGS = (
    "/sessions",
    "/sessions/notes/search?q=airship",
    "/memories/search?q=tea&scope=shared",
    "/approvals?status=pending",
    "/redactions",
    "/audit",
)


def post_texts(console, name):
    console.post("/sessions", {"name": name})
    events = [{"event_type": "USER_MSG", "payload": {"text": text}} for text in TEXTS]
    console.post(f"/sessions/{name}/events", {"events": events})


def readings(console):
    return [console._request("GET", path) for path in READINGS]


def test_nothing_is_lost_in_the_move_and_a_waiting_run_carries_on(
    console, cluster, model, tools, tmp_path
):
    model.script(call("delete_volume", id="v-1"), say("Deleted."))
    console.apply(agent_file(model, tools.fleet, model_extra=f'api_key = "{API_KEY}"'))
    console.start()
    post_texts(console, "notes")
    console.post("/memories", {"memories": [{"text": "Tea is at four.", "scope": "shared"}]})
    console.run("redact", "notes", 3)
    old = tmp_path / "old.json"
    old.write_text('[{"role": "user", "content": "%s"}]' % ("Long ago. " * 40_000))
    console.run("import", old)
    console.run("archive", "--older-than", "0")
    assert any((console.home / "archive").rglob("*.gz"))
    run = console.post("/agents/fleet/runs", {"input": "Clean up."})
    [approval] = eventually(lambda: console.get("/approvals", status="pending")["approvals"])
    eventually(lambda: console.get("/sessions/notes/search", q="airship")["events"])
    exported = console.run("export").stdout
    link = console.run("user", "add", "viewer-1", "--role", "viewer").stdout.strip()
    before = readings(console)

    assert cluster.home == console.home
    cluster.env |= {f"HARNESS_{n.upper()}_URL": str(tmp_path / n) for n in ("blobs", "archive")}
    assert "Stop it first" in cluster.run("move", check=False).stderr
    console.interrupt()
    cluster.env["HARNESS_SECRET_KEY"] = "another" * 8
    assert "under another key" in cluster.run("move", check=False).stderr
    del cluster.env["HARNESS_SECRET_KEY"]
    cluster.run("move")
    for store in ("blobs", "archive"):
        shutil.rmtree(console.home / store, ignore_errors=True)

    cluster.token = console.token
    web, *_ = cluster.start()
    assert readings(cluster) == before
    assert cluster.run("export").stdout == exported
    assert (
        "harness_session" in httpx2.get(link.replace(console.url, web.url), trust_env=False).cookies
    )

    cluster.post(f"/approvals/{approval['id']}", {"decision": "approve"})
    assert cluster.finished(run)["status"] == "done"
    assert model.headers[1]["authorization"] == f"Bearer {API_KEY}"
    post_texts(cluster, "newer")
    cluster.post("/memories", {"memories": [{"text": "Lunch is at one.", "scope": "shared"}]})
    cluster.run("verify")

    (console.home / "harness.sqlite3.moved").rename(console.home / "harness.sqlite3")
    assert "holds data" in cluster.run("move", check=False).stderr
