from contextlib import closing

import pytest
from django.core.management import call_command
from django.db import connections

from agents_app.models import Waypoint
from harness_site.redaction.actions import forget, redact
from sessions_app.context.checkpoints import reset_context
from sessions_app.context.rebuild import rebuild
from tests.support.agents import OPERATOR, events, work
from tests.support.archives import archive, never_reading_the_archive
from tests.support.leaks import holders_of
from tests.support.model_server import say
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
