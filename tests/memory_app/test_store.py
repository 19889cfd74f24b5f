from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from memory_app import store
from memory_app.content import Content
from memory_app.models import Memory, Scope, Status
from memory_app.retrieval.search import search_memories
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from tests.support.agents import OPERATOR, skip_ahead, work
from tests.support.memories import keep, stored

pytestmark = pytest.mark.usefixtures("db")


def found(query, scope="shared"):
    return [hit.memory.text for hit in search_memories(query, [scope]).hits]


def test_each_change_leaves_a_revision_and_search_follows_it():
    memory = keep("Tea is at four.")
    store.revise(memory, actor="user:a", text="Coffee is at four.")
    store.revise(memory, actor="user:a", text="Coffee is at four.")
    assert (found("tea"), found("coffee")) == ([], ["Coffee is at four."])
    store.revise(memory, actor="user:b", scope="agent:x")
    assert (found("coffee"), found("coffee", "agent:x")) == ([], ["Coffee is at four."])
    store.retract(memory, actor="user:c")
    assert found("coffee", "agent:x") == []
    store.restore(memory, actor="user:d")

    assert found("coffee", "agent:x") == ["Coffee is at four."]
    assert [(each.action, each.actor) for each in memory.revisions.all()] == [
        ("created", OPERATOR),
        ("edited", "user:a"),
        ("edited", "user:b"),
        ("retracted", "user:c"),
        ("restored", "user:d"),
    ]


def test_a_merge_keeps_every_source_and_never_crosses_a_scope(session):
    parts = [keep("Tea is at four."), keep("Tea is green.", importance=5)]
    for part in parts:
        store.cite(part, session, append(session, UserMsg(text=part.text)))
    with pytest.raises(Invalid) as refused:
        store.merge([parts[0], keep("Private.", "user:u1")], "Both.", actor=OPERATOR)
    assert refused.value.code == "scopes_differ"

    whole = store.merge(parts, "Green tea is at four.", actor=OPERATOR)

    assert (whole.importance, whole.sources.count(), whole.superseded.count()) == (5, 2, 2)
    assert found("tea") == ["Green tea is at four."]


def test_two_proposals_for_one_memory_leave_one_active():
    old = keep("The freeze starts at 9.")
    contents = [Content(text=f"The freeze starts at {n}.", scope="shared") for n in (10, 11)]
    news = [store.New(content, Status.PROPOSED, replaces=old) for content in contents]

    for proposal in store.add(news, actor="agent:fleet"):
        store.approve(proposal, actor=OPERATOR)

    assert found("freeze") == ["The freeze starts at 11."]
    with pytest.raises(Conflict) as refused:
        store.approve(proposal, actor=OPERATOR)
    assert refused.value.code == "wrong_memory_status"


def test_the_periodic_pass_expires_what_is_stale_and_nothing_else(monkeypatch):
    now = timezone.now()
    keep("Over.", valid_until=now + timedelta(days=1))
    keep("Minor, from a person.", importance=1)
    store.add(
        [
            store.New(Content(text="Unreviewed.", scope="shared"), Status.PROPOSED),
            store.New(Content(text="Minor.", scope="shared", importance=1)),
            store.New(Content(text="Minor, pinned.", scope="shared", importance=1), pinned=True),
            store.New(Content(text="Usual.", scope="shared")),
        ],
        actor="agent:fleet",
    )
    skip_ahead(3600)
    work()
    assert not Memory.objects.filter(status="superseded").exists()

    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(days=91))
    work()

    expired = [text for text, _, status in stored() if status == "superseded"]
    assert expired == ["Over.", "Unreviewed.", "Minor."]
    store.restore(Memory.objects.get(text="Over."), actor=OPERATOR)
    assert found("over") == ["Over."]


def test_writers_at_once_lose_nothing():
    def write(number):
        try:
            for _ in range(5):
                memory = keep(f"Writer {number} likes tea.", "user:new", entities=["tea"])
            store.retract(memory, actor=OPERATOR)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))

    assert Scope.objects.get(name="user:new").size == 16
    assert len(search_memories("tea", ["user:new"], 100).hits) == 16


def test_merging_what_does_not_hold_yet_does_not_make_it_hold():
    parts = [keep(f"Tea is at {hour}.", valid_from=f"210{hour}-01-01") for hour in (4, 5)]

    assert store.merge(parts, "Tea is late.", actor=OPERATOR).valid_from == parts[0].valid_from
