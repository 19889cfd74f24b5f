"""Which session a request belongs to."""

import pytest

from agents_app.models import Waypoint
from sessions_app.access.tokens import create_token
from sessions_app.actions.feedback import give_feedback
from sessions_app.models import Role
from tests.support.agents import OPERATOR, events
from tests.support.model_server import call, fail, say

RETRY = {"x-stainless-retry-count": "1"}


def heard(session):
    return [event.body.text for event in events(session, "USER_MSG")]


@pytest.mark.parametrize(
    "first, second",
    [
        ({"user": "ann"}, {"user": "bob"}),
        ({"safety_identifier": "ann"}, {}),
        ({"session": "ann"}, {}),
        ({}, {}),
    ],
)
def test_customers_who_open_alike_share_neither_feedback_nor_a_thread(gateway, first, second):
    ann, bob = gateway.customer(**first), gateway.customer(**second)
    ann.say("hi", say("Hello."))
    give_feedback(ann.session, "Ann is a VIP.", actor=OPERATOR)
    bob.say("hi", say("Hello."))
    bob.say("I am Bob.")
    assert "VIP" not in str(gateway.model.requests)
    ann.say("I am Ann.")
    assert ("VIP" in str(gateway.forwarded)) == bool(first)

    sessions = ann.session, bob.session
    ann.say("Bye.")
    bob.say("Bye.")
    assert (ann.session, bob.session) == sessions
    assert heard(ann.session) == ["hi", "I am Ann.", "Bye."]
    assert heard(bob.session) == ["hi", "I am Bob.", "Bye."]


def test_the_providers_call_ids_tell_anonymous_twins_apart(gateway):
    ann, bob = gateway.customer(), gateway.customer()
    for customer in (ann, bob):
        customer.say("hi", call("find"))
    sessions = ann.session, bob.session
    for customer in (bob, ann):
        customer.give_results()

    assert (ann.session, bob.session) == sessions


def test_a_history_that_branches_off_a_strangers_opens_a_new_session(gateway):
    ann, bob = gateway.customer(), gateway.customer()
    ann.say("hi")
    bob.history = list(ann.history)
    ann.say("I am Ann.")
    bob.say("I am Bob.")

    assert heard(ann.session) == ["hi", "I am Ann."]


@pytest.mark.parametrize(
    "answer, steered, headers, is_same",
    [
        (fail(500), False, {}, True),
        (fail(500), True, {}, False),
        (fail(500), True, RETRY, True),
        (say("Hello."), False, {}, False),
        (say("Hello."), False, RETRY, True),
    ],
)
def test_an_opening_sent_again_is_a_retry_only_on_evidence(
    gateway, answer, steered, headers, is_same
):
    first, second = gateway.customer(), gateway.customer(headers=headers)
    first.say("hi", answer)
    if steered:
        give_feedback(first.session, "Apologise.", actor=OPERATOR)
    second.say("hi")

    assert (second.session == first.session) == is_same
    assert heard(second.session) == ["hi"]


def test_a_failure_that_was_retried_is_not_inherited_by_the_next_customer(gateway):
    ann, bob = gateway.customer(), gateway.customer()
    ann.say("hi", fail(500))
    ann.send()
    bob.say("hi")

    assert bob.session != ann.session


def test_a_later_turn_may_be_sent_again_or_follow_a_failure(gateway):
    ann = gateway.customer()
    ann.say("hi")
    session = ann.session
    ann.say("Tell me a joke.", say("A poor one."))
    ann.history.pop()
    ann.send(say("A better one."))
    ann.say("Another.", fail(500))
    ann.say("Are you there?")

    assert heard(session) == ["hi", "Tell me a joke.", "Another.", "Are you there?"]


@pytest.mark.parametrize("options, is_followed", [({"user": "ann"}, True), ({}, False)])
def test_a_trimmed_history_is_followed_only_for_a_known_user(gateway, options, is_followed):
    ann = gateway.customer(**options)
    ann.say("One.", say("First."))
    ann.say("Two.", say("Second."))
    session = ann.session
    ann.history[:3] = [{"role": "system", "content": "Now it is Tuesday."}]
    ann.say("Three.")

    assert (ann.session == session) == is_followed


def test_without_the_index_a_conversation_goes_on_whole_in_a_new_session(gateway):
    ann = gateway.customer()
    ann.say("One.")
    Waypoint.objects.all().delete()
    ann.say("Two.")
    ann.say("Three.")

    assert heard(ann.session) == ["One.", "Two.", "Three."]


def test_the_header_reaches_no_session_of_another_user_or_agent(gateway, model):
    gateway.customer(session="s", user="ann").say("hi")
    gateway.define(name="sales")
    sales = {"authorization": f"Bearer {create_token('sales', Role.AGENT, 'sales')}"}
    body = {"messages": [{"role": "user", "content": "hi"}], "user": "ann"}

    refusals = [
        gateway.customer(session="s", user="bob").say("hi"),
        gateway.customer(session="s").say("hi"),
        gateway.customer(session="sales").say("hi"),
        gateway.send(
            path="/gateway/sales/v1/chat/completions",
            json=body,
            headers=sales | {"x-harness-session": "s"},
        ),
    ]

    assert [response.status_code for response in refusals] == [409] * 4
    assert len(model.requests) == 1


def test_long_examples_in_common_do_not_put_a_customer_in_a_strangers_session(gateway):
    ann, bob = gateway.customer(), gateway.customer()
    for customer in (ann, bob):
        for number in range(12):
            example = [("user", f"Question {number}"), ("assistant", f"Answer {number}")]
            customer.history += [{"role": role, "content": text} for role, text in example]
    bob.say("Hi.", say("Hello."))
    bob.say("My order?", say("Late."))
    ann.say("Hi.", say("Hello."))

    bob.history.pop()
    bob.send(say("Still late."))

    assert bob.session != ann.session
