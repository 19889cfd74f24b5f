"""Rules and approvals at the gateway, through each protocol's official SDK."""

import json

import pytest

from agents_app.gateway import holds
from agents_app.models import Approval, HeldRequest
from agents_app.oversight.approvals import decide, pending
from agents_app.oversight.inbox import request_of
from agents_app.oversight.pausing import pause_agent, resume_agent
from sessions_app.access.tokens import revoke_token
from sessions_app.actions.feedback import give_feedback
from sessions_app.errors import Conflict
from sessions_app.log.read import read_events
from tests.agents_app.gateway.sdks import (
    ASK,
    COUNT,
    DENY,
    DROP,
    assert_sound,
    deciding,
    doing,
    hanging_up,
    held,
    history,
    in_any_protocol,
)
from tests.support.agents import OPERATOR, events, skip_ahead, work
from tests.support.model_server import call, calls, fail, interleaved, say, think

DROPPED = [("drop_table", {"table": "customers"})]
SECRET = "sk-" + "a1" * 20


@pytest.mark.parametrize("streams", [True, False], ids=["streamed", "plain"])
def test_a_denied_call_never_arrives_and_the_model_goes_on_from_the_note(sdk, model, streams):
    sdk.streams = streams
    sdk.define(ASK)
    first = interleaved(think("Rash."), say("Dropping it. "), DROP)
    second = interleaved(think("Gently."), say("The copy, then."), call("drop_table", table="copy"))

    def steer(approval):
        give_feedback(sdk.session, "Report in French.", actor=OPERATOR)

    decisions = [deciding("deny", note="Only the copy."), doing(steer), deciding("approve")]
    made = sdk.say("Tidy up.", first, second, meanwhile=decisions)
    sdk.give_results(say("Fini."))
    sdk.say("Thanks.", say("De rien."))

    assert made == [("drop_table", {"table": "copy"})]
    assert "customers" not in json.dumps(sdk.history)
    assert "Only the copy." in json.dumps(model.requests[1])
    assert "Report in French." in json.dumps(model.requests[2])
    assert [each.status for each in Approval.objects.order_by("pk")] == ["denied", "approved"]
    assert len(events(sdk.session, "TOOL_STARTED")) == 1
    assert not HeldRequest.objects.exists()
    assert_sound(sdk, model)


def test_an_allowed_call_passes_at_once_and_leaves_no_hold(sdk, model):
    sdk.define(ASK)

    made = sdk.say("How many?", interleaved(think("Count."), say("Counting."), COUNT))
    sdk.give_results(say("Nine."))

    assert (made, sdk.text) == ([("count_rows", {"table": "customers"})], "Nine.")
    assert not Approval.objects.exists() and not HeldRequest.objects.exists()
    assert_sound(sdk, model)


def test_the_client_runs_the_edit_and_the_model_is_told(sdk, model):
    sdk.define(ASK)

    made = sdk.say("Tidy up.", DROP, meanwhile=[deciding("approve", arguments={"table": "old"})])
    sdk.give_results(say("Done."))

    assert made == [("drop_table", {"table": "old"})]
    assert "customers" in json.dumps(history(model.requests[1]))
    assert "They changed its arguments" in json.dumps(model.requests[1])
    assert_sound(sdk, model)


def test_one_denied_call_keeps_back_the_others_of_its_reply(sdk, model):
    sdk.define(DENY)

    made = sdk.say("Tidy up.", calls(COUNT, DROP), say("I may not."))

    assert (made, sdk.text) == ([], "I may not.")
    assert [event.body.outcome for event in events(sdk.session, "TOOL_RESULT")] == ["refused"] * 2
    assert "Another call of this reply was denied" in json.dumps(model.requests[1])


def test_three_denials_end_the_turn_with_the_reason(sdk, model):
    sdk.define(DENY)

    made = sdk.say("Tidy up.", *[interleaved(say("Trying."), DROP)] * 3)
    said = sdk.text
    sdk.say("Never mind.", say("All right."))

    assert made == [] and "Never." in said and len(model.requests) == 4
    assert json.dumps(model.requests[-1]).count("A rule forbids") == 4
    assert_sound(sdk, model)


def test_a_client_that_comes_back_without_streaming_joins_the_same_approval(sdk, model):
    sdk.define(ASK)
    sdk.say("Tidy up.", interleaved(think("Hm."), say("Dropping."), DROP), meanwhile=[hanging_up])
    decide(pending().get(), "approve", actor=OPERATOR)
    sdk.streams = False

    assert sdk.send() == DROPPED
    assert (len(model.requests), Approval.objects.count(), sdk.text) == (1, 1, "Dropping.")
    sdk.give_results(say("Done."))
    assert_sound(sdk, model)


@in_any_protocol
def test_a_client_with_no_session_of_its_own_finds_its_hold_again(sdk, model):
    sdk.name = ""
    sdk.define(ASK)
    sdk.say("Tidy up.", DROP, meanwhile=[hanging_up])

    assert sdk.send(meanwhile=[deciding("approve")]) == DROPPED
    assert (len(model.requests), Approval.objects.count()) == (1, 1)


@in_any_protocol
def test_a_request_that_comes_again_after_its_delivery_asks_again(sdk, model):
    sdk.define(ASK)
    sdk.say("Tidy up.", DROP, meanwhile=[deciding("approve")])
    del sdk.history[1:]

    assert sdk.send(meanwhile=[deciding("approve")]) == DROPPED
    again = Approval.objects.latest("created_at")
    assert request_of(again).reasons == (holds.MAY_HAVE_RUN, "It cannot be undone.")
    assert (len(model.requests), Approval.objects.count()) == (1, 2)


@in_any_protocol
def test_a_client_that_moves_on_takes_its_card_with_it(sdk, model):
    sdk.define(ASK)
    sdk.say("Tidy up.", DROP, meanwhile=[hanging_up])

    sdk.say("No, leave it.", say("Left."))

    assert Approval.objects.get().status == "withdrawn"
    assert not HeldRequest.objects.exists()


@in_any_protocol
def test_an_approval_that_expires_is_a_denial(sdk, model):
    sdk.define(ASK)

    def wait_it_out(approval):
        skip_ahead(1801)
        work()

    assert sdk.say("Tidy up.", DROP, say("Nobody came."), meanwhile=[doing(wait_it_out)]) == []
    assert "Nobody approved" in json.dumps(model.requests[1])


def test_rules_read_the_real_arguments_which_reach_the_client_but_not_the_log(sdk, model):
    sdk.define("""rules = [{ tool = "*", when = "args.table.endsWith('a1')", then = "ask" }]""")
    stored = []

    def look_and_approve(approval):
        stored.append(HeldRequest.objects.get().encrypted_reply)
        decide(approval, "approve", actor=OPERATOR, arguments=None)

    rash = interleaved(think(f"It is {SECRET}."), call("drop_table", table=SECRET))
    refused = call("drop_table", table="a1")
    made = sdk.say("Go.", refused, rash, meanwhile=[deciding("deny"), doing(look_and_approve)])
    sdk.give_results(say("Done."))

    assert made == [("drop_table", {"table": SECRET})]
    assert json.dumps(model.requests[-1]).count(SECRET) == 2
    assert SECRET not in "".join([*stored, *(event.stored for event in read_events(sdk.session))])
    assert not HeldRequest.objects.exists()


def test_a_call_that_cannot_be_read_is_never_sent(sdk, model):
    sdk.define(ASK)

    made = sdk.say("Go.", calls(("count_rows", '{"table": "cust'), finish="length"), say("Sorry."))

    assert (made, sdk.text) == ([], "Sorry.")


def test_an_error_after_a_denial_reaches_the_client_as_an_error(sdk, model):
    sdk.define(DENY)

    with pytest.raises(Exception, match="Overloaded"):
        sdk.say("Tidy up.", DROP, fail(529, "Overloaded."))
    sdk.send(say("I may not."))

    assert model.requests[2] == model.requests[1]


@in_any_protocol
def test_a_revoked_token_is_not_sent_what_was_approved(sdk):
    sdk.define(ASK)

    def revoke_and_approve(approval):
        revoke_token("client", actor=OPERATOR)
        decide(approval, "approve", actor=OPERATOR)

    with pytest.raises(Exception, match="console token"):
        sdk.say("Tidy up.", DROP, meanwhile=[doing(revoke_and_approve)])


def test_a_pause_can_hold_a_request_until_it_is_lifted(sdk, model):
    agent = sdk.define('on_pause = "hold"')
    pause_agent(agent, actor=OPERATOR)

    def steer_and_resume(request):
        assert model.requests == []
        give_feedback(sdk.session, "Be brief.", actor=OPERATOR)
        resume_agent(agent, actor=OPERATOR)

    made = sdk.say("How many?", COUNT, meanwhile=[doing(steer_and_resume, held)])
    sdk.give_results(say("Nine."))

    assert len(made) == 1 and "Be brief." in json.dumps(model.requests[0])
    assert_sound(sdk, model)


@pytest.mark.parametrize("held_by", ["pause", "rule"])
def test_an_operator_can_answer_in_the_models_place(sdk, model, held_by):
    sdk.streams = held_by == "rule"
    agent = sdk.define(f'on_pause = "hold"\n{ASK}')
    if held_by == "pause":
        pause_agent(agent, actor=OPERATOR)
    else:
        model.script(interleaved(say("Dropping. "), DROP))

    def answer(request):
        holds.take_over(sdk.session, request.request_seq, "I will see to it.", actor=OPERATOR)
        with pytest.raises(Conflict):
            holds.take_over(sdk.session, request.request_seq, "Twice.", actor=OPERATOR)

    assert sdk.say("Tidy up.", meanwhile=[doing(answer, held)]) == []
    assert sdk.text.endswith("I will see to it.")
    resume_agent(agent, actor=OPERATOR)
    sdk.say("Thanks.", say("Welcome."))

    persons = [e.body.text for e in events(sdk.session, "ASSISTANT_MSG") if e.actor == OPERATOR]
    assert persons == ["I will see to it."] and not pending().exists()
    assert json.dumps(model.requests[-1]).count("I will see to it.") == 1
    assert_sound(sdk, model)


@in_any_protocol
def test_a_hold_that_no_client_comes_back_for_is_erased(sdk):
    sdk.define(ASK)
    sdk.say("Tidy up.", DROP, meanwhile=[hanging_up])
    decide(pending().get(), "approve", actor=OPERATOR)

    HeldRequest.objects.update(due_at=HeldRequest.objects.get().session.created_at)
    skip_ahead(86_400)
    work()

    assert not HeldRequest.objects.exists()
    assert events(sdk.session, "TOOL_RESULT")[0].body.outcome == "refused"
