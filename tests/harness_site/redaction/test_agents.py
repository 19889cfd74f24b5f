"""What a redaction does to an agent at work."""

import json

import pytest

from agents_app.models import Approval, Run
from agents_app.oversight.approvals import decide, pending
from harness_site.redaction.actions import redact
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.orders import standing_orders
from sessions_app.actions.sessions import open_conversation
from sessions_app.actions.state import update_state
from sessions_app.context.checkpoints import request_summary
from sessions_app.errors import Conflict
from sessions_app.log.append import append
from sessions_app.log.payloads import Observation, UserMsg
from tests.support import logs
from tests.support.agents import OPERATOR, events, make_agent, run, said_undated, work
from tests.support.leaks import holders_of
from tests.support.model_server import call, say

pytestmark = pytest.mark.usefixtures("db")

LEAK = "zq7leak42x"


def erase(session, event):
    return redact([(session.name, event.seq)], actor=OPERATOR)


def rule(terms):
    return f'[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "deny"\n{terms}\n'


@pytest.mark.parametrize("is_approved", [False, True])
@pytest.mark.parametrize("event_type", ["TOOL_CALL", "APPROVAL_REQUESTED"])
def test_a_held_call_that_is_redacted_is_never_run(model, tools, event_type, is_approved):
    agent = make_agent(model, tools.fleet)
    model.script(call("delete_volume", id=LEAK))
    parked = run(agent)
    approval = Approval.objects.get()
    if is_approved:
        decide(approval, "approve", actor=OPERATOR)

    erase(parked.session, events(parked.session, event_type)[0])
    work()

    with pytest.raises(Conflict):
        decide(approval, "approve", actor=OPERATOR)
    assert (Run.objects.get().status, tools.hits("/volumes")) == ("cancelled", [])
    assert run(agent, "Carry on").status == "done"
    assert holders_of(LEAK) == set()


@pytest.mark.parametrize(
    ("when", "event_type"),
    [("has(state.frozen)", "STATE"), ("observation.contains('busy')", "OBSERVATION")],
)
def test_a_rule_cannot_be_evaluated_on_what_was_redacted(model, tools, when, event_type):
    agent = make_agent(model, tools.fleet + rule(f'when = "{when}"'))
    main = agent.main_session
    update_state(main, {"frozen": True}, actor=OPERATOR)
    append(main, Observation(text="busy"))
    erase(main, events(main, event_type)[0])

    model.script(call("stop_instance", id="i-1"))

    assert (run(agent).status, pending().count(), tools.hits("/stop")) == ("waiting", 1, [])


def test_a_cooldown_holds_when_its_resource_was_redacted(model, tools):
    agent = make_agent(model, tools.fleet + rule('cooldown = "1h"\nresource = "args.id"'))
    model.script(call("stop_instance", id=LEAK), say("Done"), call("stop_instance", id=LEAK))
    run(agent)
    erase(agent.main_session, events(agent.main_session, "TOOL_STARTED")[0])
    assert holders_of(LEAK) == set()

    run(agent)

    assert len(tools.hits("/stop")) == 1


def test_a_redacted_order_ends_in_every_session_and_instructions_are_logged_afresh(model):
    agent = make_agent(model)
    chat = open_conversation("fleet", "u1")
    terms = {"standing": True, "agent_wide": True, "wake": False}
    copy = give_feedback(chat, f"Always say {LEAK}", actor=OPERATOR, **terms)

    erase(chat, copy)
    erase(chat, events(chat, "INSTRUCTIONS")[0])
    run(agent, "Hello", chat)

    assert standing_orders(chat) == standing_orders(agent.main_session) == {}
    assert said_undated(model.requests[-1]) == ["Keep the fleet healthy.", "Hello"]
    assert holders_of(LEAK) == set()


def test_a_verdict_leaves_its_ending_its_alert_and_the_agent_that_it_woke(model):
    fleet = make_agent(model, "verdict = true")
    trigger = 'debounce = 600\n[[agents.pager.on]]\nagent = "fleet"\nevent_type = "ALERT"'
    pager = make_agent(model, trigger, name="pager")
    model.script(call("verdict", verdict="escalate", reason=f"I saw {LEAK}"))
    run(fleet)
    assert LEAK in events(pager.main_session, "TRIGGER")[0].stored

    erase(fleet.main_session, events(fleet.main_session, "TOOL_CALL")[0])

    assert holders_of(LEAK) == set()


def test_a_summary_that_a_redaction_overtakes_is_written_afresh(model):
    agent = make_agent(model, "memory = false")
    main = agent.main_session
    texts = (f"It is {LEAK}", *(logs.prose(2_000, seed) for seed in range(6)))
    leak, *_ = append(main, *(UserMsg(text=text) for text in texts))

    def while_summarising(request):
        erase(main, leak)
        return say(f"- It is {LEAK}")

    model.script(while_summarising, say("- They talked about the fleet."))
    request_summary(main, actor=OPERATOR)
    work()

    assert [e.body.text for e in events(main, "SUMMARY")] == ["- They talked about the fleet."]
    assert LEAK not in json.dumps(model.requests[-1])
