import re

import pytest

from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import reset_context
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from tests.support import logs
from tests.support.agents import OPERATOR, events, make_agent, run, said, work
from tests.support.model_server import call, say

pytestmark = pytest.mark.usefixtures("db")

OFFERS = f"{logs.records(25_000, seed=1)} the cheapest is i-needle {logs.records(25_000, seed=2)}"


@pytest.fixture
def fleet(model, tools):
    tools.answers["/status"] = OFFERS
    return make_agent(model, tools.fleet)


def last_result(body):
    return said(body, "tool")[-1]


def pointed_to(body):
    return int(re.search(r"read_event\(seq=(\d+)\)", said(body, "tool")[0])[1])


def test_the_pointer_in_a_cut_result_leads_to_all_of_it_page_by_page(fleet, model):
    pages = []

    def read_on(body):
        heading, _, page = last_result(body).partition("\n")
        pages.append(page)
        more = re.search(r"offset=(\d+)", heading)
        seq = int(re.search(r"Event (\d+)", heading)[1])
        return call("read_event", seq=seq, offset=int(more[1])) if more else say("Read.")

    model.script(call("get_status"), lambda body: call("read_event", seq=pointed_to(body)))
    model.respond = lambda body: read_on(body) if "tools" in body else say("- Pages were read.")

    assert run(fleet).status == "done"
    assert "".join(pages) == OFFERS


def test_find_jumps_to_text_in_the_part_that_was_cut(fleet, model):
    model.script(
        call("get_status"), lambda body: call("read_event", seq=pointed_to(body), find="CHEAPEST")
    )

    run(fleet)

    cut, page = said(model.requests[-1], "tool")
    assert "i-needle" not in cut
    assert "the cheapest is i-needle" in page


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [({"seq": 999}, "has no event 999"), ({"seq": 2, "offset": 999}, "has only 5 characters")],
)
def test_reading_what_is_not_there_is_an_error_result(fleet, model, arguments, advice):
    model.script(call("read_event", **arguments))
    run(fleet, "Hello")
    assert advice in last_result(model.requests[-1])


def test_search_finds_what_left_the_context_but_nothing_of_another_session(fleet, model):
    append(fleet.main_session, UserMsg(text="The billing database is on gpu-node-17."))
    append(open_session("other", agent="fleet"), UserMsg(text="The billing secret is private."))
    reset_context(fleet.main_session, actor=OPERATOR)
    work()
    model.script(call("search_history", query="Where is billing?"))

    run(fleet)

    assert "gpu-node-17" not in str(model.requests[0])
    assert re.match(r"\[seq 2, USER_MSG, .*gpu-node-17", last_result(model.requests[1]))
    assert "private" not in str(model.requests[1])


def test_the_agent_keeps_a_working_state_that_the_api_serves(fleet, model, api):
    model.script(
        call("update_state", changes={"target": 8, "draining": ["i-1"]}),
        call("update_state", changes={"draining": None}),
    )

    finished = run(fleet)

    assert api.get("/sessions/fleet/state")["state"] == {"target": 8}
    assert said(model.requests[-1])[-1] == 'Your working state is now:\n{"target":8}'
    assert [event.run_id for event in events(fleet.main_session, "STATE")] == [finished.id] * 2


def test_state_past_its_budget_is_refused_when_written(fleet, model):
    model.script(call("update_state", changes={"diary": logs.prose(20_000)}))

    run(fleet)

    assert "its budget is 2,000" in last_result(model.requests[-1])
    assert events(fleet.main_session, "STATE") == []


def test_an_agent_can_be_given_fewer_builtin_tools(model):
    run(make_agent(model, 'builtin_tools = ["read_event"]\nmemory = false'))
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["read_event"]
