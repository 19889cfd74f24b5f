"""A tool gets what the model wrote, although the log has it masked."""

from agents_app.models import Run
from agents_app.oversight.approvals import decide, pending
from tests.support.agents import OPERATOR, events, make_agent, run, work
from tests.support.model_server import call, say

CODE = 'login(user="zoe", password="testpass123")'


def writer(tools, rule=""):
    tools.answers["/write"] = "Written."
    schema = '{ type = "object", properties = { text = { type = "string" } } }'
    tool = f'{{ name = "write", url = "{tools.url}/write", parameters = {schema} }}'
    return f"tools = [{tool}]\nrules = [{rule}]"


def test_the_rules_and_the_tool_get_the_real_text_even_after_a_wait(db, model, tools):
    rule = """{ tool = "write", when = "args.text.contains('pass123')", then = "ask" }"""
    agent = make_agent(model, writer(tools, rule))
    model.script(call("write", text=CODE), say("Done."))

    waiting = run(agent)
    assert "testpass123" not in waiting.encrypted_arguments != ""
    assert "cannot be evaluated" not in events(agent.main_session, "APPROVAL_REQUESTED")[0].stored
    decide(pending().get(), "approve", actor=OPERATOR)
    work()

    assert ["testpass123" in str(request) for request in tools.received] == [True]
    assert not any("testpass123" in event.stored for event in events(agent.main_session))
    assert Run.objects.values_list("status", "encrypted_arguments").get() == ("done", "")


def test_a_mask_that_the_model_writes_blocks_the_call_and_the_operator_learns_why(db, model, tools):
    agent = make_agent(model, writer(tools))
    model.script(call("write", text="[masked:secret]"), say("I could not."))

    run(agent)

    [warning] = events(agent.main_session, "WARNING")
    assert tools.received == []
    assert "`text`" in warning.body.text and "keep_keys" in warning.body.text


def test_a_token_that_the_user_gave_is_passed_on_by_its_name(db, model, tools):
    agent, token = make_agent(model, writer(tools)), "boxcn4Rk27qLw9"
    model.script(call("write", file_token=token), say("Done."))

    run(agent, f"Open the file {token}.")

    assert [token in str(request) for request in tools.received] == [True]
    assert token not in events(agent.main_session, "TOOL_CALL")[0].stored
