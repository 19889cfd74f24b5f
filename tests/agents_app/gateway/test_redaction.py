import pytest
from django.core.management import call_command

from harness_site.redaction.redacting import forget, redact
from sessions_app.context.replay import rebuild
from tests.support.agents import OPERATOR, events
from tests.support.leaks import holders_of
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
