"""`harness up`, as a real process with its own server, worker and scheduler."""

import socket
import stat
import threading

import httpx2
import pytest

from tests.support.agents import agent_file
from tests.support.console import eventually
from tests.support.model_server import call, say


@pytest.mark.slow
def test_it_starts_on_an_empty_folder_serves_privately_and_stops_with_a_hung_model(console, model):
    console.start()

    with httpx2.Client(base_url=console.url, trust_env=False) as browser:
        assert [
            browser.get(path).status_code
            for path in ("/healthz", "/", "/api/v1/status", "/api/v1/openapi.json")
        ] == [200, 302, 401, 401]
        assert browser.get(console.link, follow_redirects=True).url.path == "/"
        assert "DEBUG" not in browser.get("/no-such-page").text
    for private in (console.home, console.home / "secret_key"):
        assert stat.S_IMODE(private.stat().st_mode) & 0o077 == 0
    assert "already running" in console.run("up", "--port", 0, check=False).stderr

    release = threading.Event()
    model.script(say("On schedule."), lambda body: release.wait(60) and say("Too late."))
    console.apply(agent_file(model, 'every = "1s"'))
    eventually(lambda: len(model.requests) == 2)

    assert console.interrupt() == 0
    assert not release.is_set()
    assert "Traceback" not in console.errors
    release.set()


def test_a_taken_port_is_a_clear_error(console):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        failed = console.run("up", "--port", port, check=False)

    assert (failed.returncode, failed.stdout) == (1, "")
    assert f"Port {port} is already in use" in failed.stderr
    assert "Traceback" not in failed.stderr


@pytest.mark.slow
def test_runs_and_approvals_survive_kill_9_and_no_write_is_repeated(console, model, tools):
    def die(request):
        console.kill()
        return ...

    tools.answers["/stop/i-1"] = die
    model.script(call("delete_volume", id="v-1"), call("stop_instance", id="i-1"), say("I see."))
    console.apply(agent_file(model, tools.fleet))
    console.start()
    run = console.post("/agents/fleet/runs", {"input": "Clean up."})
    [approval] = eventually(lambda: console.get("/approvals", status="pending")["approvals"])

    console.kill()
    console.start()
    console.post(f"/approvals/{approval['id']}", {"decision": "approve"})
    eventually(lambda: tools.hits("/stop") and console.process.poll())
    console.start()

    assert console.finished(run)["status"] == "done"
    assert [request.target for request in tools.received] == ["/volumes/v-1", "/stop/i-1"]
    assert "outcome unknown" in model.requests[-1]["messages"][-1]["content"]
    assert "3 requests rebuilt exactly" in console.run("verify").stdout
