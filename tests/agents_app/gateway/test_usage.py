"""What a call through the gateway is charged."""

import pytest

from sessions_app.log.read import find_session
from tests.support.agents import events
from tests.support.model_server import say


@pytest.mark.parametrize("stream", [False, True])
def test_tokens_that_are_only_in_the_total_are_charged(gateway, model, stream):
    gateway.define(model_extra="prices = { input = 0, output = 1 }")
    model.script(say("Done.", usage=(600, 10), hidden_tokens=20_000))

    response = gateway.ask([{"role": "user", "content": "Hello."}], stream=stream)

    [record] = events(find_session(response.headers["x-harness-session"]), "MODEL_CALL")
    assert (record.body.usage.output, record.body.cost) == (20_010, pytest.approx(0.02001))
