"""What many holds cost while they wait, and what wakes them."""

import asyncio
import threading

import pytest

from agents_app.gateway import holds, proxy, waiting
from agents_app.gateway.client import in_thread
from agents_app.models import Approval, HeldRequest
from agents_app.oversight.approvals import decide_all, pending
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from tests.agents_app.gateway.sdks import until
from tests.support.agents import OPERATOR
from tests.support.faults import fail_once
from tests.support.model_server import call, say

RULE = 'rules = [{{ tool = "drop_table", then = "{}" }}]'


@pytest.fixture
def agent(gateway, model):
    model.respond = call("drop_table", table="customers")
    return gateway.define(RULE.format("ask"))


async def hold(gateway, how_many):
    asking = []
    for number in range(how_many):
        body = {"messages": [{"role": "user", "content": f"Tidy up {number}."}], "stream": True}
        asking.append(asyncio.create_task(gateway.request(json=body)))
        await until(lambda: pending().count() == len(asking), asking[-1])
    return asking


async def approve(asking):
    await in_thread(lambda: decide_all(list(pending()), "approve", actor=OPERATOR))
    return await asyncio.wait_for(asyncio.gather(*asking), 60)


def test_holds_take_no_threads(gateway, agent):
    async def count_threads():
        before = threading.active_count()
        asking = await hold(gateway, 24)
        return threading.active_count() - before, await approve(asking)

    added, responses = gateway.runner.run(count_threads())

    assert added < 12
    assert all("drop_table" in response.text for response in responses)


def test_talk_in_the_agents_main_session_wakes_no_hold(gateway, agent, monkeypatch):
    woken, looks, has_news = [], [], waiting._Room._has_news

    def counted(room):
        found = has_news(room)
        looks.append(room.main.last_seq)
        return found

    monkeypatch.setattr(waiting._Room, "wake", lambda room: woken.append(room))
    monkeypatch.setattr(waiting._Room, "_has_news", counted)

    async def talk():
        asking = await hold(gateway, 2)
        [event] = await in_thread(lambda: append(agent.main_session, UserMsg(text="Hello.")))
        await until(lambda: event.seq in looks)
        await approve(asking)

    gateway.runner.run(talk())

    assert woken == []


def test_a_rule_that_now_denies_ends_the_holds_that_it_asked_for(gateway, agent, model):
    async def forbid():
        asking = await hold(gateway, 2)
        model.respond = say("I may not.")
        await in_thread(gateway.define, RULE.format("deny"))
        return await asyncio.wait_for(asyncio.gather(*asking), 60)

    assert all("I may not." in response.text for response in gateway.runner.run(forbid()))
    assert not pending().exists()


def test_a_hold_is_renewed_and_hears_of_new_rules_after_any_failure(
    gateway, agent, model, monkeypatch, settings
):
    settings.HARNESS_LEASE_SECONDS = 1
    renewed = fail_once(monkeypatch, holds, "renew")
    fail_once(monkeypatch, waiting._Room, "_has_news")

    async def forbid():
        asking = await hold(gateway, 1)
        await until(renewed.is_set)
        model.respond = say("I may not.")
        await in_thread(gateway.define, RULE.format("deny"))
        return await asyncio.wait_for(*asking, 60)

    assert "I may not." in gateway.runner.run(forbid()).text


def test_a_reply_that_is_logged_after_its_request_came_again_leaves_no_second_card(
    gateway, agent, monkeypatch
):
    stalled, go_on, record_answer = threading.Event(), threading.Event(), proxy.record_answer

    def stall_once(*arguments):
        if not stalled.is_set():
            stalled.set()
            go_on.wait(60)
        return record_answer(*arguments)

    monkeypatch.setattr(proxy, "record_answer", stall_once)

    def ask():
        body = {"messages": [{"role": "user", "content": "Tidy up."}]}
        return asyncio.create_task(gateway.request(json=body, headers={"x-harness-session": "s"}))

    async def retry():
        first = ask()
        await until(stalled.is_set)
        first.cancel()
        second = ask()
        await until(lambda: pending().exists(), second)
        go_on.set()
        await until(lambda: Approval.objects.filter(status="withdrawn").exists(), second)
        return await approve([second])

    [response] = gateway.runner.run(asyncio.wait_for(retry(), 60))

    assert "drop_table" in response.text
    assert [each.is_delivered for each in HeldRequest.objects.all()] == [True]
