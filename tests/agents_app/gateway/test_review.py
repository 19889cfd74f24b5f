from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.agents import skip_ahead, work
from tests.support.model_server import call, say

MONITOR = '[[agents.support.monitors]]\nname = "late"\nwhen = "text.contains(\'late\')"'


def test_a_clients_metadata_filters_and_sorts_its_sessions(api, gateway):
    for name, plan in (("a", "pro"), ("b", "free"), ("c", "pro")):
        gateway.customer(session=name, metadata={"plan": plan}).say(f"I am {name}.", say("Hi."))
    work()

    def plans(**query):
        return [each["metadata"]["plan"] for each in api.get("/sessions", **query)["sessions"]]

    assert plans(metadata="plan=pro") == ["pro", "pro"]
    assert plans(sort="metadata.plan") == ["free", "pro", "pro"]


def test_a_page_by_metadata_is_read_from_an_index_and_lists_each_session_once(api, gateway):
    for name, plan in (("a", "pro"), ("b", "free"), ("c", "pro")):
        gateway.customer(session=name, metadata={"plan": plan}).say(f"I am {name}.", say("Hi."))
    work()

    seen, after = [], 0
    with CaptureQueriesContext(connection) as queries:
        while after is not None:
            page = api.get("/sessions", sort="metadata.plan", limit=1, after=after)
            seen, after = seen + [each["name"][-1] for each in page["sessions"]], page["next"]

    assert seen == ["b", "a", "c"]
    if connection.vendor == "sqlite":
        first = next(each["sql"] for each in queries if "session_label" in each["sql"])
        plan = connection.cursor().execute(f"EXPLAIN QUERY PLAN {first}").fetchall()
        assert "TEMP B-TREE" not in str(plan)


def test_a_clients_failed_tool_is_a_signal_and_counts_in_analytics(api, gateway):
    customer = gateway.customer()
    customer.say("Where is it?", call("find_order", id=7))
    [made] = customer.history[-1]["tool_calls"]
    customer.history.append({"role": "tool", "tool_call_id": made["id"], "content": "Error: gone"})
    customer.send(say("Soon."))
    work()

    assert api.get(f"/sessions/{customer.session.name}")["signals"] == {"tool_errors": 1}
    assert api.get("/analytics")["totals"]["tools"]["total"]["errors"] == 1


def test_a_conversation_is_checked_once_it_is_idle_and_then_only_what_is_new(api, gateway):
    gateway.define(MONITOR)
    customer = gateway.customer()
    customer.say("Where is it?", say("It is late."))
    work()
    assert api.get("/findings")["findings"] == []

    gateway.define(f'monitor_idle = "1ms"\n{MONITOR}')
    for _ in range(2):
        skip_ahead(300)
        work()
        assert len(api.get("/findings")["findings"]) == 1
        customer.say("Thanks.", say("Goodbye."))
    assert api.get("/agents/support/monitors")["monitors"][0]["checked"] == 2
