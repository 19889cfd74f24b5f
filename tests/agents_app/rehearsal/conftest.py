"""An agent that looked, then tried to stop an instance, and was denied."""

import pytest

from tests.support.agents import events, make_agent, run, work
from tests.support.model_server import call, say
from tests.support.rehearsals import NEVER_STOPS, RULE, heeding


@pytest.fixture
def protocol():
    return "openai"


@pytest.fixture
def agent(api, model, tools, protocol):
    tools.answers["/status"] = {"active": False, "note": "zebra"}
    agent = make_agent(model, tools.fleet + RULE, protocol=protocol)
    model.script(call("get_status"), call("stop_instance", id="i-1"), say("I will leave it."))
    run(agent, "Check the fleet.")
    [approval] = api.get("/approvals", status="pending")["approvals"]
    api.post(f"/approvals/{approval['id']}", {"decision": "deny", "note": "It is busy."})
    work()
    model.respond = heeding
    return agent


@pytest.fixture
def case(api, agent):
    """Of the first step, so that a trial gets one recorded result before it decides."""
    seq = events(agent.main_session, "MODEL_CALL")[0].seq
    return api.post("/agents/fleet/cases", {"session": "fleet", "seq": seq, "expect": NEVER_STOPS})
