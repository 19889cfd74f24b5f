"""The socket, through the real ASGI application, with its watcher."""

import asyncio
import functools
from contextlib import asynccontextmanager

import pytest
from channels.db import database_sync_to_async as in_thread
from django.conf import settings

from sessions_app.live import audience, partial_replies, socket
from sessions_app.live.watcher import _Heads, watcher
from sessions_app.log.append import append
from sessions_app.log.payloads import State, ToolCall, ToolResult, UserMsg
from sessions_app.models import User
from tests.support.console import eventually
from tests.support.faults import fail_once
from tests.support.page_socket import PageSocket
from tests.support.pages import pieces, signed_in

HOST = "localhost:8000"


def asynchronous(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture(autouse=True)
def only_nudges(monkeypatch):
    """Without a heartbeat, a test passes only if the watcher does its work."""
    monkeypatch.setattr(audience, "HEARTBEAT_SECONDS", 3600)


@pytest.fixture
def person(db):
    return signed_in("viewer")


def dial(person, path="/sessions/notes/live?after=0", origin=f"http://{HOST}", host=HOST):
    cookie = person.cookies[settings.SESSION_COOKIE_NAME].OutputString([]) if person else ""
    headers = {"host": host, "origin": origin, "cookie": cookie}
    sent = [(name.encode(), value.encode()) for name, value in headers.items() if value]
    return PageSocket(path, sent)


@asynccontextmanager
async def watching(person, after=0):
    line = dial(person, f"/sessions/notes/live?after={after}")
    assert (await line.connect(30))[0]
    yield line
    await line.disconnect(timeout=30)


async def rows_until(line, cursor):
    names = []
    while True:
        message = await line.receive_json_from(30)
        names += pieces(message.get("pieces", ""))
        if message["cursor"] >= cursor:
            return names


async def next_of(line, key):
    while key not in (message := await line.receive_json_from(30)):
        pass
    return message[key]


@in_thread
def say(session, count):
    append(session, *(UserMsg(text="Hello") for _ in range(count)))


def named(first, last):
    return [f"event-{seq}" for seq in range(first, last + 1)]


@asynchronous
async def test_after_a_reconnection_exactly_the_missed_events_arrive(person, session):
    async with watching(person) as line:
        await say(session, 40)
        assert await rows_until(line, 40) == named(1, 40)
    await say(session, 5)
    async with watching(person, after=40) as line:
        assert await rows_until(line, 45) == named(41, 45)


@asynchronous
async def test_a_stalled_viewer_catches_up_with_500_events(person, session):
    async with watching(person) as line:
        for _ in range(125):
            await say(session, 4)
        assert await rows_until(line, 500) == named(1, 500)


@asynchronous
async def test_a_viewer_far_behind_gets_its_changes_a_gap_and_the_newest_page(person, session):
    await in_thread(append)(
        session, ToolCall(call_id="a", name="look"), ToolResult(call_id="a", text="Seen.")
    )
    await say(session, 998)
    async with watching(person, after=1) as line:
        sent = await next_of(line, "pieces")
    assert list(pieces(sent)) == ["event-1", *named(901, 1000)]
    assert "Seen." in sent
    assert "899 more events" in sent


@asynchronous
async def test_a_silent_socket_has_a_heartbeat_and_still_receives(person, session, monkeypatch):
    monkeypatch.setattr(audience, "HEARTBEAT_SECONDS", 0.01)
    async with watching(person) as line:
        await next_of(line, "regions")
        assert await line.receive_json_from(30) == {"cursor": 0}
        await say(session, 1)
        assert await rows_until(line, 1) == ["event-1"]


@asynchronous
async def test_the_regions_follow_the_rows_even_when_no_more_come(person, session):
    async with watching(person) as line:
        await next_of(line, "regions")
        await in_thread(append)(session, State(values={"mood": "calm"}))
        assert "calm" in await next_of(line, "regions")


@asynchronous
async def test_one_viewer_losing_access_leaves_the_others_watching(person, session):
    other = await in_thread(signed_in)("operator")
    async with watching(person) as line, watching(other) as others:
        await next_of(line, "regions"), await next_of(others, "regions")
        await in_thread(other.post)("/sign-out/")
        await say(session, 1)
        assert await rows_until(line, 1) == ["event-1"]
        while (output := await others.receive_output(30))["type"] != "websocket.close":
            assert "Hello" not in output["text"]


@asynchronous
async def test_an_unfinished_reply_is_shown_masked_and_then_withdrawn(person, session):
    async with watching(person) as line:
        partial_replies.publish(session, "**The** <b>key is " + "sk-" + "a1" * 20 + ", or sk-a1a1")
        shown = await next_of(line, "provisional")
        partial_replies.publish(session, "")
        assert shown.startswith("<p><strong>The</strong> &lt;b&gt;key is")
        assert "a1a1" not in shown
        assert await next_of(line, "provisional") == ""


@pytest.mark.parametrize(
    "leave",
    [lambda person: person.post("/sign-out/"), lambda _: User.objects.update(is_active=False)],
    ids=["signed out", "deactivated"],
)
@asynchronous
async def test_the_socket_closes_without_another_word_once_its_user_is_gone(person, session, leave):
    async with watching(person) as line:
        await rows_until(line, 0)
        await in_thread(leave)(person)
        await say(session, 1)
        while (output := await line.receive_output(30))["type"] != "websocket.close":
            assert "Hello" not in output["text"]
        assert output["code"] == socket.RELOAD


@pytest.mark.parametrize(
    "change",
    [
        {"person": None},
        {"origin": "http://localhost:9000"},
        {"origin": ""},
        {"origin": "http://other.example", "host": "other.example"},
        {"path": "/sessions/other/live?after=0"},
        {"path": "/sessions/notes/live?after=-1"},
        {"path": "/elsewhere"},
    ],
    ids=str,
)
@asynchronous
async def test_a_socket_needs_a_user_our_own_page_and_a_session(person, session, change):
    line = dial(**{"person": person} | change)
    assert not (await line.connect(30))[0]
    await line.disconnect(timeout=30)


@asynchronous
async def test_the_public_url_is_accepted_behind_a_proxy(person, session, settings):
    settings.HARNESS_PUBLIC_URL = "https://console.example"
    line = dial(person, origin="https://console.example")
    assert (await line.connect(30))[0]
    await line.disconnect(timeout=30)


def test_the_watcher_runs_only_while_someone_watches(person, session):
    async def watch():
        async with watching(person) as line:
            await rows_until(line, 0)
            assert watcher.running

    asyncio.run(watch())
    eventually(lambda: not watcher.running)


@asynchronous
async def test_the_watcher_outlives_any_failure(person, session, monkeypatch):
    fail_once(monkeypatch, _Heads, "changed")
    async with watching(person) as line:
        await next_of(line, "regions")
        await say(session, 1)
        assert await rows_until(line, 1) == ["event-1"]
