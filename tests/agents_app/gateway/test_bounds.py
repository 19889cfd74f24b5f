"""Limits, cooldowns and `requires` at the gateway, where the client runs the tools."""

import json

from tests.agents_app.gateway.sdks import COUNT, in_any_protocol
from tests.support.model_server import call, calls, say


@in_any_protocol
def test_a_limit_counts_the_calls_of_one_reply_and_of_earlier_ones(sdk, model):
    sdk.define('rules = [{ tool = "count_rows", max_per_run = 2 }]')

    assert len(sdk.say("Count.", calls(COUNT, COUNT, call("count_rows")), COUNT)) == 1
    assert len(sdk.give_results(COUNT)) == 1
    assert sdk.give_results(COUNT, say("That is my limit.")) == []


@in_any_protocol
def test_a_provider_that_gives_every_call_one_id_evades_no_rule(sdk, model, lenient):
    sdk.define("""rules = [
        { tool = "drop_table", requires = "count_rows", resource = "args.table" },
        { tool = "drop_table", cooldown = "1h", resource = "args.table" },
        { tool = "count_rows", max_calls = 3, per = "1h" },
    ]""")

    def same_id(name, table):
        return calls((name, {"table": table}, "call_0"))

    def failed(*answers):
        [results] = sdk.results(["call_0"])
        sdk.history.append(results | {"content": [results["content"][0] | {"is_error": True}]})
        return sdk.send(*answers)

    sdk.say("Tidy up.", same_id("count_rows", "a"))
    assert failed(same_id("drop_table", "a"), same_id("count_rows", "b")) == [
        ("count_rows", {"table": "b"})
    ]
    assert sdk.give_results(same_id("drop_table", "a"), same_id("drop_table", "b")) == [
        ("drop_table", {"table": "b"})
    ]
    sdk.name, sdk.history = "another", []
    assert len(sdk.say("Tidy up.", same_id("count_rows", "b"))) == 1
    assert not sdk.give_results(same_id("drop_table", "b"), same_id("count_rows", "c"), say("No."))
    told = json.dumps(model.requests[-1])
    assert "b is cooling down" in told and "The limit is 3 per" in told
