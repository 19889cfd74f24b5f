"""An agent's `retention` erases its idle conversations."""

import time
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest
from django.core.management import call_command
from django.utils import timezone

from agents_app.models import HeldRequest
from agents_app.runs.queue import find_agent
from agents_app.setup.edit import change_agent
from harness_site.models import Redaction
from harness_site.redaction import expiry
from memory_app import store
from memory_app.content import Content
from memory_app.models import Memory
from sessions_app.actions.sessions import fork_session, open_session
from sessions_app.errors import Invalid
from sessions_app.log.append import append
from sessions_app.log.audit import audit_log
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Job, Session
from sessions_app.work import jobs
from tests.support.agents import OPERATOR, events, make_agent, run, work
from tests.support.archives import archive_idle, files
from tests.support.model_server import call
from tests.support.pages import signed_in

pytestmark = pytest.mark.usefixtures("db")


@contextmanager
def days_ago(days):
    """Events that are logged in the block, and all sessions by its end, are that old."""
    now = time.time_ns
    with patch("time.time_ns", lambda: now() - days * 86_400 * 10**9):
        yield
    Session.objects.update(created_at=timezone.now() - timedelta(days=days))


def chat(name, text="Zeppelin", agent="fleet"):
    session = open_session(name, agent=agent, user="u1" if agent else "")
    append(session, UserMsg(text=text))
    return session


def a_day_passes():
    expiry.schedule_expiry()
    Job.objects.filter(kind=expiry.JOB).update(due_at=timezone.now())
    jobs.run_job(Job.objects.get(kind=expiry.JOB).pk)
    assert not Job.objects.filter(kind=expiry.JOB).exists()


def expired():
    return set(Session.objects.filter(expired=True))


def test_idle_conversations_are_erased_and_all_else_stays(model, tools, api, monkeypatch):
    monkeypatch.setattr(expiry, "SESSIONS_PER_REDACTION", 2)
    with days_ago(40):
        agent = make_agent(model, "memory = false\n" + tools.fleet)
        idle = [chat(f"idle-{n}", "Dirigible") for n in range(3)]
        returned, held, waiting = chat("returned"), chat("held"), chat("waiting")
        chat("agentless", agent="")
        append(agent.main_session, UserMsg(text="Zeppelin"))
        model.script(call("delete_volume", id="v-1"))
        assert run(agent, session=waiting).status == "waiting"
        HeldRequest.objects.create(session=held, request_seq=1)
    append(returned, UserMsg(text="Back"))
    store.add([store.New(Content(text="Likes tea.", scope="user:u1"))], actor=OPERATOR)
    work()
    archive_idle()

    a_day_passes()
    assert expired() == set()
    change_agent(agent, {"retention": "30d"}, seen=None, actor=OPERATOR)
    assert api.get("/agents/fleet/retention") == {"conversations": 3}
    a_day_passes()
    work()

    assert expired() == set(idle)
    assert all(e.redacted or e.event_type == "REDACTED" for each in idle for e in events(each))
    assert b"Dirigible" not in b"".join(files("archive").values())
    assert api.get("/search", q="dirigible")["results"] == []
    assert len(api.get("/search", q="zeppelin")["results"]) == 5
    assert Memory.objects.count() == 1
    entries = [e.payload for e in events(audit_log()) if e.payload["action"] == "redaction.expired"]
    assert [(e["subject"], e["details"]["sessions"]) for e in entries] == [
        ("fleet", 2),
        ("fleet", 1),
    ]
    admin = signed_in("admin")
    assert b"forgotten-" not in admin.get("/").content
    assert b"keeps idle conversations for 30d" in admin.get("/redactions/").content
    call_command("verify")

    a_day_passes()
    assert Redaction.objects.count() == Redaction.objects.exclude(finished_at=None).count() == 2
    assert chat("idle-0") not in idle


def test_a_fork_and_an_import_count_from_when_they_were_made(model):
    with days_ago(40):
        make_agent(model, 'retention = "30d"')
        source = chat("source")
    fork = fork_session(source, source.last_seq, actor=OPERATOR)
    with patch("time.time_ns", lambda: 10**18):
        chat("imported")
    a_day_passes()

    assert expired() == {source}
    assert not any(event.redacted for event in events(fork))


def test_a_conversation_that_is_taken_up_just_before_its_lock_stays(model, monkeypatch):
    with days_ago(40):
        make_agent(model, 'retention = "30d"')
        first, second = chat("first"), chat("second")
    lock = expiry.all_locked
    monkeypatch.setattr(
        expiry, "all_locked", lambda found: append(first, UserMsg(text="Back")) and lock(found)
    )
    a_day_passes()

    assert expired() == {second}


def test_a_period_is_counted_before_it_is_saved(model, api):
    with days_ago(40):
        make_agent(model)
        chat("old")
    admin = signed_in("admin")

    for period, words in (("30d", "erase 1 conversation "), ("2000d", "No conv"), ("3h", "1d to")):
        assert words in admin.get("/agents/fleet/retention", {"retention": period}).text
    assert api.get("/agents/fleet/retention", period="30d") == {"conversations": 1}
    assert api.get("/agents/fleet/retention") == {"conversations": 0}
    assert find_agent("fleet").definition.retention is None


@pytest.mark.parametrize("period", ["0", "30", '"23h"', '"4000d"', '"soon"', "nan", "true"])
def test_a_period_that_may_be_a_slip_is_refused(model, period):
    with pytest.raises(Invalid, match="retention"):
        make_agent(model, f"retention = {period}")
