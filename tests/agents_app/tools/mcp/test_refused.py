"""One tool's schema does not stop an agent."""

import pytest

from sessions_app.actions.sessions import open_session
from tests.agents_app.tools.runs import result_of, warnings
from tests.support.agents import make_agent, run
from tests.support.model_server import fail, say
from tests.support.providers import PROVIDERS, schemas_in

NAME = {"type": "string", "pattern": r"^\p{L}+$"}
EITHER = [{"properties": {"name": NAME}, "required": ["name"]}, {"required": ["id"]}]
PLAIN = {"name": "plain", "inputSchema": {"type": "object"}}
ODD = {"name": "odd", "inputSchema": {"type": "object", "anyOf": EITHER}}


@pytest.mark.parametrize("protocol", ["openai", "responses", "anthropic"])
def test_a_schema_is_sent_simplified_and_still_checked_whole(model, process, protocol):
    model.provider = PROVIDERS["anthropic" if protocol == "anthropic" else "openai"]
    process.set(tools=[ODD])
    keys = 'api_key = "key-4c1d9e7b20"'
    agent = make_agent(model, process.agent(), protocol=protocol, model_extra=keys)

    assert result_of(agent, model, "faulty__odd", name="Åse").text == "odd"
    assert "do not fit the schema" in result_of(agent, model, "faulty__odd").text


@pytest.mark.parametrize(
    "words",
    ["Invalid schema for function 'faulty__odd': no.", "tools.{place}.custom.input_schema: no."],
)
def test_a_tool_that_is_refused_even_so_is_left_out_by_name_until_it_changes(model, process, words):
    def offered():
        return [name for name, _ in schemas_in(model.requests[-1])]

    def respond(body):
        if "faulty__odd" in offered():
            return fail(400, words.format(place=offered().index("faulty__odd")))
        return say("Fine.")

    model.respond = respond
    process.set(tools=[ODD, PLAIN])
    agent = make_agent(model, process.agent())

    for session in (open_session("one", agent="fleet"), None, None):
        assert run(agent, session=session).status == "done"
        assert "faulty__plain" in offered()
    assert "faulty__odd is left out" in warnings(agent)

    model.respond = lambda body: say("Fine.")
    process.set(tools=[PLAIN | {"name": "odd"}])
    run(make_agent(model, process.agent('effect = "read"\ntimeout = 9')))
    assert "faulty__odd" in offered()
