"""`web`, `worker` and `beat`, as real processes on PostgreSQL and Redis."""

import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from redis import Redis
from websockets.sync.client import connect

from tests.support import servers
from tests.support.agents import agent_file
from tests.support.cluster import Cluster
from tests.support.console import eventually
from tests.support.model_server import call, say

pytestmark = pytest.mark.slow

KEY = "sk-" + "a1" * 20


def fetch(web, path, token=""):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx2.get(web.url + path, headers=headers, trust_env=False, timeout=60)


def thread_socket(cluster, web):
    path = httpx2.URL(cluster.run("login").stdout.strip()).path
    cookie = fetch(web, path).cookies["harness_session"]
    return connect(
        web.url.replace("http", "ws") + "/sessions/fleet/live?after=0",
        origin=web.url,
        additional_headers={"cookie": f"harness_session={cookie}"},
        proxy=None,
    )


def heard(socket, key, holding):
    while holding not in (text := json.loads(socket.recv(30)).get(key, "")):
        pass
    return text


def endless(text):
    """A reply that goes on until its reader hangs up."""
    pause = threading.Event()
    return say(text + "and on " * 600, chunk_size=8).pausing(lambda sent: pause.wait(0.1))


def test_every_process_serves_the_same_console(cluster, redis, model, tools):
    cluster.env["HARNESS_RATE_LIMIT"] = "100000"
    first, second, *_ = cluster.start("web", "web", "worker", "worker", "beat")
    assert fetch(second, "/readyz").json() == {"status": "ok", "missing": []}
    by_address = httpx2.get(f"{first.url}/readyz", headers={"host": "web-1"}, trust_env=False)
    assert by_address.status_code == 200
    cluster.apply(agent_file(model, "memory = false\n" + tools.fleet))
    model.script(call("delete_volume", id="v-1"), endless(f"The key is {KEY} so carry "))

    with (
        Redis.from_url(redis.url) as store,
        store.pubsub(ignore_subscribe_messages=True) as carried,
        thread_socket(cluster, second) as socket,
    ):
        carried.psubscribe("*")
        run = cluster.post("/agents/fleet/runs", {"input": "Remove the zeppelin volume."})
        heard(socket, "pieces", "zeppelin")
        [approval] = eventually(lambda: cluster.get("/approvals", status="pending")["approvals"])
        cluster.post(f"/approvals/{approval['id']}", {"decision": "approve"})

        assert "[masked:" in heard(socket, "provisional", "so carry")
        cluster.post(f"/runs/{run['id']}/cancel")
        assert model.hung_up.wait(30)
        while json.loads(socket.recv(30)).get("provisional") != "":
            pass
        through_redis = b""
        while b"so carry" not in through_redis:
            through_redis += (carried.get_message(timeout=1) or {}).get("data", b"")
        assert b"a1a1" not in through_redis

        def counted():
            return sum(int(store.get(key) or 0) for key in store.keys("harness:requests:*"))

        def is_counted_for_both():
            before = counted()
            for web in (first, second):
                fetch(web, "/api/v1/status", cluster.token)
            return counted() == before + 2

        eventually(is_counted_for_both)

    assert len(tools.hits("/volumes")) == 1
    assert (
        cluster.get("/sessions/fleet/search", q="zeppelin")["events"][0]["event_type"] == "USER_MSG"
    )
    for web in (first, second):
        metrics = fetch(web, "/api/v1/metrics", cluster.token).text
        assert 'harness_runs_ended_total{status="cancelled"} 1.0' in metrics
        assert 'harness_processes{role="runs"} 2.0' in metrics
    cluster.run("verify")


def test_every_process_rides_out_restarts_of_redis_and_postgresql(cluster, postgres, redis, model):
    web, *_ = cluster.start()
    cluster.apply(agent_file(model, "memory = false"))

    with thread_socket(cluster, web) as socket:
        redis.stop()
        run = cluster.post("/agents/fleet/runs", {"input": "While Redis is down."})
        heard(socket, "pieces", "While Redis is down.")
        assert fetch(web, "/readyz").json() == {"status": "degraded", "missing": ["redis"]}
        redis.start()
        assert cluster.finished(run)["status"] == "done"

        model.script(endless("Relayed again "))
        run = cluster.post("/agents/fleet/runs", {"input": "Afterwards."})
        heard(socket, "provisional", "Relayed again")
        cluster.post(f"/runs/{run['id']}/cancel")

    with ThreadPoolExecutor(12) as clients:  # So that the pool has many connections to lose.
        list(clients.map(lambda _: cluster.get("/sessions"), range(48)))
    postgres.stop()
    assert fetch(web, "/readyz").status_code == 503
    postgres.start()
    run = cluster.post("/agents/fleet/runs", {"input": "After PostgreSQL's crash."})
    assert cluster.finished(run)["status"] == "done"
    assert [node.process.poll() for node in cluster.nodes] == [None] * 3
    assert all(len(node.errors.splitlines()) < 10 for node in cluster.nodes)


def test_sigterm_finishes_what_is_under_way_and_hands_the_run_on(cluster, model, tools):
    cluster.env["HARNESS_LEASE_SECONDS"] = "3600"
    web, worker, beat = cluster.start()
    cluster.apply(agent_file(model, "memory = false\n" + tools.fleet))
    release = threading.Event()

    def stop_the_worker(request):
        worker.process.terminate()
        release.wait(1)
        return {"stopped": True}

    tools.answers["/stop/i-1"] = stop_the_worker
    model.script(call("stop_instance", id="i-1"), lambda body: release.wait(120) and say("Late."))
    run = cluster.post("/agents/fleet/runs", {"input": "Stop i-1."})
    assert worker.process.wait(60) == 0
    assert (len(model.requests), cluster.events("fleet")[-1]["event_type"]) == (1, "TOOL_RESULT")
    assert fetch(web, "/readyz").json()["missing"] == ["runs", "urgent", "jobs"]

    impatient = cluster.spawn("worker", "--queues", "runs", HARNESS_STOP_SECONDS="0.1")
    eventually(lambda: len(model.requests) == 2)
    assert impatient.terminate() == 0
    cluster.spawn("worker")
    assert cluster.finished(run)["status"] == "done"
    assert len(tools.hits("/stop")) == 1

    def stop_the_web(body):
        web.process.terminate()
        release.wait(1)
        return say("Answered all the same.")

    cluster.apply('[agents.outside]\nmodel = "main"\nexternal = true')
    model.script(stop_the_web)
    answer = httpx2.post(
        f"{web.url}/gateway/outside/v1/chat/completions",
        json={"model": "any", "messages": [{"role": "user", "content": "Hello"}]},
        headers={"authorization": f"Bearer {cluster.token}"},
        trust_env=False,
        timeout=60,
    )
    assert "Answered all the same." in answer.text
    assert (web.process.wait(60), beat.terminate()) == (0, 0)
    release.set()


def test_a_process_that_disagrees_with_the_others_is_told_how_to_agree(cluster, tmp_path):
    cluster.start("beat")
    key = (cluster.home / "secret_key").read_text()
    elsewhere = {"HARNESS_HOME": str(tmp_path / "another-host"), "HARNESS_SECRET_KEY": key}
    shared = {f"HARNESS_{n.upper()}_URL": str(cluster.home / n) for n in ("blobs", "archive")}

    def refusal(*arguments, **env):
        node = cluster.launch(*arguments, **env)
        assert node.process.wait(60) == 1
        return node.errors

    assert "same HARNESS_SECRET_KEY" in refusal("login", HARNESS_SECRET_KEY="another" * 8)
    assert "Set HARNESS_BLOBS_URL" in refusal("worker", **elsewhere)
    assert "Raise HARNESS_DATABASE_CONN" in refusal("worker", HARNESS_DATABASE_CONNECTIONS="8")
    assert "There is no queue 'rns'" in refusal("worker", "--queues", "rns,jobs")
    assert "need PostgreSQL" in refusal("web", HARNESS_DATABASE_URL="")
    assert "`harness up`" in refusal("worker", HARNESS_DATABASE_URL="", HARNESS_REDIS_URL="")
    assert "redis://HOST" in refusal("beat", HARNESS_REDIS_URL="localhost:6379")

    large = cluster.spawn("worker", **elsewhere, **shared, HARNESS_WORKERS="400")
    assert "Raise its max_connections" in large.errors


def test_redis_is_reached_over_tls_by_the_url_in_celerys_manual(tmp_path, postgres, needs, model):
    needs(shutil.which("redis-server") and shutil.which("openssl"), "redis-server and openssl")
    certificate, key = tmp_path / "redis.crt", tmp_path / "redis.key"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(
        [*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True
    )
    with servers.Redis(tls=(certificate, key)) as redis:
        url = f"{redis.url}?ssl_cert_reqs=CERT_REQUIRED"
        trusting = f"{url}&ssl_ca_certs={certificate}"
        with Cluster(tmp_path / "home", postgres.new_database(), trusting) as cluster:
            web, *_ = cluster.start()
            assert fetch(web, "/readyz").json() == {"status": "ok", "missing": []}
            cluster.apply(agent_file(model, "memory = false"))
            model.script(endless("Carry "))
            with thread_socket(cluster, web) as socket:
                cluster.post("/agents/fleet/runs", {"input": "Go."})
                heard(socket, "provisional", "and on")
            assert "Traceback" not in cluster.errors

            doubting = cluster.spawn("web", HARNESS_REDIS_URL=url)
            assert "redis" in fetch(doubting, "/readyz").json()["missing"]
