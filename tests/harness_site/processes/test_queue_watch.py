"""Overdue work raises an alert, and a job that keeps crashing waits for a person."""

from contextlib import suppress

import pytest
from django.test import Client

from agents_app.oversight.alerts import event_of, open_alerts
from agents_app.oversight.pausing import pause_agent
from agents_app.runs.queue import run_now
from harness_site.processes.queues import QueueWatch
from sessions_app.log.audit import audit_log
from sessions_app.models import Job
from sessions_app.work import jobs
from tests.support.agents import OPERATOR, Death, events, make_agent, skip_ahead, work


def told():
    return sorted((alert.agent.name, event_of(alert).payload["text"]) for alert in open_alerts())


def test_a_run_that_waits_too_long_is_reported_once_everywhere(db, model, api):
    watch = QueueWatch()
    run_now(make_agent(model), actor=OPERATOR)
    skip_ahead(61)
    watch.look()
    assert not told(), "A worker gets one look's time to catch up after a restart."

    watch.look()
    watch.look()
    [(agent, text)] = told()
    assert agent == "fleet" and "Runs have waited over 1m to start: no worker" in text
    assert open_alerts().get().count == 1
    assert Client().get("/readyz").json()["overdue"] == ["runs"]
    assert 'harness_queue_overdue{queue="runs"} 1.0' in api.client.get("/api/v1/metrics").text

    work()
    assert Client().get("/readyz").json() == {"status": "ok", "missing": []}


def test_a_paused_agents_run_is_not_overdue(db, model):
    run_now(agent := make_agent(model), actor=OPERATOR)
    pause_agent(agent, actor=OPERATOR)
    skip_ahead(100)
    assert Client().get("/readyz").json()["status"] == "ok"


def test_overdue_jobs_page_each_on_call_once(db, model, tools, monkeypatch):
    for name, pager in (("a", None), ("b", "DAY"), ("c", "DAY"), ("d", "NIGHT")):
        monkeypatch.setenv(pager or "UNUSED", tools.url.replace("http", "json"))
        make_agent(model, f'notify_env = "{pager}"' if pager else "", name=name)
    jobs.enqueue("expire-orders", "1")
    skip_ahead(61)
    (watch := QueueWatch()).look()
    watch.look()
    assert [agent for agent, _ in told()] == ["b", "d"]


@pytest.fixture
def deadly_job(db, monkeypatch):
    attempts = []

    def die(job):
        attempts.append(job.pk)
        if len(attempts) <= 3:
            raise Death

    monkeypatch.setitem(jobs._handlers, "deadly", die)
    return jobs.enqueue("deadly", "7"), attempts


def test_a_job_that_keeps_crashing_is_set_aside_until_a_person_retries_it(deadly_job, model, api):
    make_agent(model)
    job, attempts = deadly_job
    for _ in range(6):
        with suppress(Death):
            jobs.run_job(job.pk)
        jobs.enqueue("deadly", "7")
        skip_ahead(60)

    assert len(attempts) == 3
    [(_, text)] = told()
    assert "`deadly` job keeps stopping the console" in text
    [listed] = api.get("/queues")["failing_jobs"]
    assert listed["is_set_aside"] and listed["kind"] == "deadly"

    assert api.post(f"/jobs/{job.pk}/retry")["failing_jobs"] == []
    work()
    assert len(attempts) == 4 and not Job.objects.filter(kind="deadly").exists()
    assert events(audit_log())[-1].payload["action"] == "job.retry"
    assert api.post(f"/jobs/{job.pk}/retry", expect=409)["code"] == "job_not_failing"
