import json
from contextlib import closing

import pytest
from django.core.management import call_command
from django.db import connections

from agents_app.models import HeldRequest, Waypoint
from agents_app.oversight.approvals import pending
from harness_site.redaction.actions import forget, redact
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import reset_context
from sessions_app.context.rebuild import rebuild
from tests.agents_app.gateway.sdks import ASK, COUNT, DENY, doing, hanging_up, in_any_protocol
from tests.support.agents import OPERATOR, events, work
from tests.support.archives import archive, never_reading_the_archive
from tests.support.leaks import holders_of
from tests.support.model_server import call, interleaved, say
from tests.support.transfers import imported, records

LEAK = "zq7leak46x"


@pytest.mark.parametrize("content", [f"It is {LEAK}", [{"type": "text", "text": f"It is {LEAK}"}]])
def test_a_client_that_sends_a_redacted_message_again_does_not_bring_it_back(gateway, api, content):
    customer = gateway.customer()
    customer.say(content)
    session = customer.session

    redact([(session.name, events(session, "USER_MSG")[0].seq)], actor=OPERATOR)
    customer.say("Go on")
    customer.say("And on")

    assert customer.session == session
    assert gateway.forwarded[1]["content"] == content
    assert holders_of(LEAK) == set()
    copy = imported(api, *(line | {"session": "copy"} for line in records(api, session.name)))
    for each in (session, copy):
        verdicts = [rebuild(each, call.body).verdict for call in events(each, "MODEL_CALL")]
        assert verdicts == ["redacted", "matches", "matches"]


def test_a_forgotten_user_who_returns_gets_a_new_session(gateway):
    customer = gateway.customer(user="zq7user46x")
    customer.say(f"It is {LEAK}")
    old = customer.session

    forget("user:zq7user46x", actor=OPERATOR)

    assert holders_of(LEAK) == holders_of("zq7user46x") == set()
    call_command("verify")
    assert customer.say("I am back").is_success
    assert customer.session != old


def test_a_redacted_message_stays_out_when_the_history_around_it_is_archived(gateway, monkeypatch):
    early, late = gateway.customer(session="shared"), gateway.customer(session="shared")
    early.say(f"It is {LEAK}", say("Noted"))
    early.say("Thanks", say("Welcome"))
    late.say("Hello", say("Welcome"))  # The latest request has a message in common with it too.
    reset_context(late.session, actor=OPERATOR)
    archive()
    redact([("shared", events(late.session, "USER_MSG")[0].seq)], actor=OPERATOR)

    with never_reading_the_archive(monkeypatch):
        assert early.say("Back again").is_success

    assert holders_of(LEAK) == set()
    call_command("verify")


def test_a_reply_that_is_under_way_reaches_a_forgotten_user_and_is_erased(gateway):
    def forget_and_answer(body):
        with closing(connections["default"]):
            forget("user:zq7user47x", actor=OPERATOR)
        return say(f"Goodbye, {LEAK}")

    gateway.model.script(forget_and_answer)
    # An error would make an SDK retry, which logs the whole history in a new session.
    assert gateway.ask([{"role": "user", "content": "Forget me"}], user="zq7user47x").is_success
    work()

    assert holders_of(LEAK) == set()
    assert not Waypoint.objects.exists()


def redact_all_that_holds(session, text):
    places = [(session.name, e.seq) for e in events(session) if text in json.dumps(e.payload)]
    redact(places[:1], actor=OPERATOR)


def test_a_redacted_message_stays_out_in_every_protocol(sdk, model):
    sdk.say(f"It is {LEAK}, and that is all there is to it.", say("Noted."))

    redact_all_that_holds(sdk.session, LEAK)
    sdk.say("Go on.", say("Going."))

    assert LEAK in json.dumps(model.requests[-1]) and holders_of(LEAK) == set()
    assert len(events(sdk.session, "USER_MSG")) == 2
    call_command("verify")


def test_a_redacted_call_that_was_denied_is_no_longer_sent_to_the_model(sdk, model):
    sdk.define(DENY)
    sdk.say("Tidy up.", interleaved(say("Trying."), call("drop_table", table=LEAK)), COUNT)

    redact_all_that_holds(sdk.session, LEAK)
    sdk.give_results(say("Nine."))

    assert LEAK not in json.dumps(model.requests[-1]) and holders_of(LEAK) == set()
    assert len(events(sdk.session, "TOOL_CALL")) == 2
    call_command("verify")


@in_any_protocol
def test_redacting_a_held_call_ends_its_hold(sdk):
    sdk.define(ASK)
    erase = doing(lambda approval: redact_all_that_holds(sdk.session, LEAK))

    with pytest.raises(Exception, match="hold has ended") as ended:
        sdk.say("Tidy up.", call("drop_table", table=LEAK), meanwhile=[erase])

    assert LEAK not in str(ended.value) and holders_of(LEAK) == set()
    assert not HeldRequest.objects.exists() and not pending().exists()
    assert len(sdk.send(COUNT)) == 1


@in_any_protocol
def test_forgetting_a_user_erases_the_reply_that_is_held_for_them(sdk, gateway, model):
    sdk.define(ASK)
    open_session(sdk.name, agent="support", user="zq7user48x")
    sdk.options = {"metadata": {"user_id": "zq7user48x"}}
    sdk.say("Tidy up.", call("drop_table", table=LEAK), meanwhile=[hanging_up])

    forget("user:zq7user48x", actor=OPERATOR)

    assert holders_of(LEAK) == holders_of("zq7user48x") == set()
    assert not HeldRequest.objects.exists() and not pending().exists()
