"""Log consumers, and the registries that they are built on."""

import re
import time
from importlib import import_module
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db.models import Q

from agents_app.retention import needed_by_agents
from sessions_app.archiving.keeping import archivable, keeper
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from sessions_app.log.read import read_events
from sessions_app.models import Session
from sessions_app.search.indexing import SearchConsumer
from sessions_app.work import consumers, jobs
from sessions_app.work.dispatch import URGENT
from tests.support.agents import work


class Questions(consumers.LogConsumer):
    kind = "questions"
    reads = Q(event_type="USER_MSG")

    def __init__(self):
        self.texts, self.seq = [], 0

    def consume(self, job):
        session = Session.objects.get(pk=job.subject)
        for event in read_events(session, self.seq, event_type="USER_MSG"):
            self.texts.append(event.body.text)
            self.seq = event.seq

    def cursor(self, session):
        return self.seq


@pytest.fixture
def questions(monkeypatch):
    monkeypatch.setattr(jobs, "_handlers", dict(jobs._handlers))
    monkeypatch.setattr(jobs, "_followers", list(jobs._followers))
    monkeypatch.setattr(consumers, "CONSUMERS", list(consumers.CONSUMERS))
    consumers.register(consumer := Questions())
    return consumer


def test_a_consumer_gets_new_events_and_they_are_not_archived_until_then(session, questions):
    def may_leave():
        return sorted(archivable(session, time.time_ns()).values_list("seq", flat=True))

    append(session, UserMsg(text="Why?"), AssistantMsg(text="Because."), origin="imported")
    assert may_leave() == [2]

    work()

    assert questions.texts == ["Why?"]
    assert may_leave() == [1, 2]


@pytest.mark.parametrize(
    "register_again",
    [
        lambda: jobs.handler("index", queue=URGENT)(print),
        lambda: jobs.follower(consumers.CONSUMERS[0].notice),
        lambda: consumers.register(SearchConsumer()),
        lambda: keeper(needed_by_agents),
    ],
    ids=["handler", "follower", "consumer", "keeper"],
)
def test_a_clash_in_a_registry_raises_and_changes_nothing(register_again):
    def registered():
        return [
            *jobs._handlers.items(),
            *jobs._lanes,
            *jobs._followers,
            *consumers.CONSUMERS,
        ]

    before = registered()
    with pytest.raises(ImproperlyConfigured):
        register_again()

    assert registered() == before


@pytest.mark.parametrize("app", ["sessions_app", "memory_app", "agents_app", "harness_site"])
def test_an_app_lists_each_module_that_registers_a_job_on_import(app):
    config = import_module(f"{app}.apps")
    folder = Path(config.__file__).parent
    registering = {
        ".".join(file.relative_to(folder).with_suffix("").parts)
        for file in folder.rglob("*.py")
        if re.search(r"^@(jobs\.)?(handler|follower)\b", file.read_text(), re.MULTILINE)
    }

    assert registering
    assert registering <= set(config.REGISTERED_ON_IMPORT)


def test_sessions_that_never_stop_growing_leave_turns_for_the_others(db, monkeypatch):
    followed = set()
    monkeypatch.setattr(jobs, "_followers", [followed.add])
    monkeypatch.setattr(jobs, "MAX_FOLLOWED", 2)
    monkeypatch.setattr(jobs._grown._compiled, "_known", {})
    sessions = {Session.objects.create(name=name) for name in "abc"}

    for _ in range(30):  # A session is passed over every time once in 10**14.
        Session.objects.update(grown=True)
        jobs.follow_logs()

    assert followed == sessions
