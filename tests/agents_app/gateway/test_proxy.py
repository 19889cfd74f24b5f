"""What a call costs the console while it waits for the model."""

import asyncio
import threading

from tests.support.console import eventually
from tests.support.model_server import say

CALLS = 12


def console_threads():
    """The model's server is in this process too, with a thread for each connection."""
    return sum("process_request_thread" not in thread.name for thread in threading.enumerate())


def test_calls_that_wait_for_the_model_hold_no_thread(gateway, model):
    released = threading.Event()
    model.respond = lambda body: released.wait(30) and say("At last.")
    body = {"messages": [{"role": "user", "content": "Hello."}]}

    async def pile_up():
        before, calls = console_threads(), []
        for _ in range(CALLS):
            calls.append(asyncio.create_task(gateway.request(json=body)))
            await asyncio.to_thread(eventually, lambda: len(model.requests) == len(calls))
        added = console_threads() - before
        released.set()
        return added, await asyncio.gather(*calls)

    added, responses = gateway.runner.run(pile_up())

    assert all(response.is_success for response in responses)
    assert added < CALLS / 2
