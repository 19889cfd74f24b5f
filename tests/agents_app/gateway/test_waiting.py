"""What many holds cost while they wait, and what wakes them."""

import asyncio
import threading

import pytest

from agents_app.gateway import waiting
from agents_app.gateway.client import in_thread
from agents_app.oversight.approvals import decide_all, pending
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from tests.agents_app.gateway.sdks import until
from tests.support.agents import OPERATOR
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
