"""The metrics, as Prometheus's own parser reads them, and the readiness check."""

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from agents_app.runs.queue import run_now
from sessions_app.work.leases import winding_down
from tests.support.agents import OPERATOR, events, make_agent, run, skip_ahead, work
from tests.support.model_server import call, say


def scrape(api):
    with CaptureQueriesContext(connection) as queries:
        text = api.client.get("/api/v1/metrics").content.decode()
    assert not any('"event"' in query["sql"] for query in queries)
    return {
        (sample.name.removeprefix("harness_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_follow_the_work_and_their_series_never_change(api, model, tools):
    empty = scrape(api)
    agent = make_agent(model, tools.fleet)
    model.script(say("Fine.", usage=(900, 100)), call("delete_volume", id="v-1"))
    run(agent)
    run_now(agent, actor=OPERATOR)
    skip_ahead(60)

    now = scrape(api)
    assert now["events_total",] == len(events(agent.main_session))
    assert now["tokens_total",] == 1000
    assert (now["runs_ended_total", "done"], now["queue_due", "runs"]) == (1, 1)
    assert now["queue_lag_seconds", "runs"] >= 60

    work()
    now = scrape(api)
    assert (now["runs_active", "waiting"], now["approvals_pending",]) == (1, 1)
    assert now["queue_lag_seconds", "runs"] == 0
    assert now.keys() == empty.keys()


def test_a_process_is_ready_until_it_begins_to_stop(db):
    assert Client().get("/readyz").json() == {"status": "ok", "missing": []}
    winding_down.set()
    try:
        assert Client().get("/readyz").status_code == 503
    finally:
        winding_down.clear()
