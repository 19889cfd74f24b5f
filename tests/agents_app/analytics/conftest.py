import pytest

from agents_app.oversight.approvals import decide, pending
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import record_checkpoint
from sessions_app.log.payloads import Summary
from tests.support.agents import OPERATOR, make_agent, run, work
from tests.support.model_server import call, calls, fail

PRICED = "retries = 0\nprices = { input = 3, output = 15 }"
RULES = """
[[agents.fleet.rules]]
tool = "stop_instance"
when = "args.id == 'db'"
then = "deny"
reason = "The database stays."

[[agents.fleet.rules]]
tool = "stop_instance"
max_per_run = 0
then = "ask"
"""


def verdict(kind):
    return call("verdict", verdict=kind, reason="As seen.")


@pytest.fixture
def busy(db, model, tools):
    """An agent with a little of everything in its log, counted as it went."""
    settings = f'memory = false\nverdict = true\nobserve = "get_status"\n{tools.fleet}{RULES}'
    agent = make_agent(model, settings, model_extra=PRICED)
    main, chat = agent.main_session, open_session("chat", agent="fleet", user="u1")
    tools.answers["/stop/web"] = (500, "It will not stop.")

    give_feedback(main, "Be careful.", actor=OPERATOR, standing=True, agent_wide=True, wake=False)
    model.script(calls(call("stop_instance", id="db"), call("get_status"), call("no_such_tool")))
    model.script(call("stop_instance", id="web"), verdict("escalate"))
    run(agent, "Save money.")
    decide(pending().get(), "approve", actor=OPERATOR)
    work()

    record_checkpoint(main, Summary(text="It tried to save money."))
    tools.answers["/status"] = (500, "Down.")
    model.script(calls(verdict("act"), usage=None))
    run(agent)
    model.script(fail(400, "No such deployment."))
    run(agent, "Hello.", chat)
    return agent
