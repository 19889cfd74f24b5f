"""Short ways to have an agent call tools, and to read what came of it."""

from agents_app.oversight.approvals import decide, pending
from sessions_app.log.files import blobs
from sessions_app.log.payloads import ToolResult
from tests.support.agents import OPERATOR, events, run, work
from tests.support.model_server import call, say


def results(agent):
    logged = events(agent.main_session, "TOOL_RESULT")
    return [blobs.whole(event).as_a(ToolResult) for event in logged]


def result_of(agent, model, tool, /, **arguments):
    """The result of a whole run that makes this one call."""
    model.script(call(tool, **arguments), say("Done."))
    finished = run(agent)
    assert finished.status == "done", finished.error
    return results(agent)[-1]


def warnings(agent):
    return "\n".join(event.payload["text"] for event in events(agent.main_session, "WARNING"))


def offered(model):
    """The tools of the last request, by name."""
    return {tool["function"]["name"]: tool["function"] for tool in model.requests[-1]["tools"]}


def answer(choice):
    decide(pending().get(), choice, actor=OPERATOR)
    work()
