"""What the gateway stores and computes stays in proportion to what is new."""

import asyncio
import threading
import tracemalloc
from base64 import b64encode
from statistics import median

import pytest

from agents_app.definition.rules import Rule
from agents_app.gateway import views
from agents_app.gateway.forwarding import Forwarding
from agents_app.oversight.backtest import backtest
from sessions_app.log.payloads.conversation import MAX_IMAGE_BYTES
from sessions_app.log.read import find_session
from sessions_app.models import Session
from tests.agents_app.gateway.sdks import DENY, DROP, until
from tests.support.agents import events
from tests.support.archives import files
from tests.support.model_server import calls, say

BEAT = [{"role": "user", "content": "Anything new?"}, {"role": "assistant", "content": "No."}]


def clock(minute):
    return f"It is 2031-05-06 09:{minute:02}. " + "Follow the policy to the letter. " * 200


def stored_bytes(session):
    in_rows = sum(len(event.stored) for event in events(session))
    return in_rows + sum(map(len, files("blobs").values()))


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
def test_a_clock_in_the_prompt_stores_neither_the_prompt_nor_the_tools_again(
    gateway, model, protocol, lenient
):
    gateway.define(model_extra=f'protocol = "{protocol}"')
    model.respond = lambda body: say("No.")
    tools = [{"name": f"tool_{n}", "description": f"Does job {n}. " * 60} for n in range(100)]
    sizes = []
    for minute in range(4):
        prompt, said = clock(minute), [*BEAT * minute, BEAT[0]]
        body = {
            "openai": {"messages": [{"role": "system", "content": prompt}, *said]},
            "anthropic": {"system": prompt, "messages": said},
            "responses": {"instructions": prompt, "input": said},
        }[protocol]
        assert gateway.post(protocol, body | {"tools": tools}).is_success
        sizes.append(stored_bytes(find_session("s")))

    assert (sizes[-1] - sizes[0]) / 3 < 2_000


@pytest.mark.parametrize("session, window", [("s", None), ("s", 299), (None, None), (None, 299)])
def test_of_300_identical_heartbeats_only_the_new_ones_are_logged(gateway, model, session, window):
    history, counts = BEAT * 149, []
    for minute in range(4):
        answer = "Yes!" if minute == 1 else "No."
        model.script(say(answer))
        history.append(BEAT[0])
        kept = history[-window:] if window else history
        gateway.ask([{"role": "system", "content": clock(minute // 2)}, *kept], session=session)
        history.append({"role": "assistant", "content": answer})
        counts.append(Session.objects.exclude(name="support").get().last_seq)

    assert counts[-1] - counts[0] <= 3 * 5
    logged = events(Session.objects.exclude(name="support").get(), "ASSISTANT_MSG")
    assert [event.body.text for event in logged].count("Yes!") == 1


@pytest.mark.parametrize("rules", ["", DENY], ids=["passed", "judged"])
def test_each_event_of_a_long_reply_costs_the_same(sdk, gateway, model, monkeypatch, rules):
    """Copying the text so far, which makes a reply quadratic, shows as memory."""
    sdk.define(rules)
    read, peaks = Forwarding._read_event, []

    def measured(self, event):
        tracemalloc.start()
        try:
            return read(self, event)
        finally:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    monkeypatch.setattr(Forwarding, "_read_event", measured)
    sdk.say("Write.", say("—" + "word " * 40_000, chunk_size=2_000))

    assert len(sdk.text) == 200_001
    assert median(peaks[-30:-10]) < 1.5 * median(peaks[10:30])


def test_a_hang_up_while_the_request_is_being_logged_is_a_failed_call(gateway, monkeypatch):
    admit, logging, gone = views.admit, threading.Event(), threading.Event()

    def slowly(*arguments):
        logging.set()
        gone.wait(30)
        return admit(*arguments)

    async def hang_up():
        body, named = {"messages": BEAT[:1]}, {"x-harness-session": "s"}
        asking = asyncio.create_task(gateway.request(json=body, headers=named))
        await until(logging.is_set, asking)
        asking.cancel()
        await asyncio.wait([asking])
        gone.set()
        await until(Session.objects.filter(name="s").exists)
        return await until(lambda: events(find_session("s"), "MODEL_CALL"))

    monkeypatch.setattr(views, "admit", slowly)
    [record] = gateway.runner.run(asyncio.wait_for(hang_up(), 60))

    assert "hung up" in record.body.error


def test_a_backtest_checks_the_calls_of_an_agent_that_had_no_rules(gateway, lenient):
    agent, same_id = gateway.define(), ("drop_table", {"table": "t"}, "call_0")
    for name in "abc":
        customer = gateway.customer(session=name)
        customer.say("Tidy up.", calls(same_id))
        customer.give_results(calls(*[DROP] * 4))

    asking = backtest(agent, Rule(tool="drop_table", then="ask"))
    limited = backtest(agent, Rule(tool="drop_table", max_per_run=4))

    assert (asking.checked, len(asking.stopped), len(limited.stopped)) == (15, 15, 3)


@pytest.mark.parametrize("sizes, kept", [([9] * 21, 20), ([9, MAX_IMAGE_BYTES + 1], 1)])
def test_images_past_the_limits_are_forwarded_and_only_mentioned(gateway, model, sizes, kept):
    encoded = (b64encode(b"\x89PNG".ljust(size)).decode() for size in sizes)
    parts = [{"type": "image_url", "image_url": {"url": f"data:;base64,{e}"}} for e in encoded]
    messages = [{"role": "user", "content": parts}]

    gateway.ask(messages, session="s")

    [logged] = events(find_session("s"), "USER_MSG")
    assert gateway.forwarded == messages
    assert len(logged.body.images) == kept and logged.body.text.count("was not kept") == 1
    assert stored_bytes(find_session("s")) < 20_000
