"""What a process remembers of earlier requests changes nothing that it forwards or logs."""

import json
from dataclasses import replace
from random import Random

import pytest
from django.db import transaction

from agents_app.gateway import request_cache
from agents_app.gateway.admit import admit, authorise
from agents_app.gateway.request import read_request
from agents_app.gateway.request_log import forwarded_request, request_at
from harness_site.redaction.actions import redact
from sessions_app.actions.feedback import give_feedback
from sessions_app.context.checkpoints import reset_context
from sessions_app.context.model_calls import digest_of
from tests.support.agents import OPERATOR, events
from tests.support.caches import as_another_process
from tests.support.model_server import say

TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]


def converse(gateway, name, seed, *, is_cached):
    """Return every request that was forwarded, and the digest that was logged for it."""
    random, seen = Random(seed), []
    customer = gateway.customer(session=name, tools=TOOLS)
    customer.history += [
        {"role": role, "content": f"Earlier {n}."}
        for n in range(15)
        for role in ("user", "assistant")
    ]
    customer.say("Hello.", say("Hi."))
    session = customer.session

    def take_turn(words):
        assert customer.say(words, say(f"I read: {words}")).is_success
        logged = events(session, "MODEL_CALL")[-1].body
        assert logged.digest == digest_of(forwarded_request(session, logged.inputs["request"]))
        seq = logged.inputs["request"]
        assert request_cache.cached_request_at(session, seq) == request_at(session, seq)
        seen.append(json.dumps(gateway.model.requests[-1]))

    for turn in range(14):
        deed = random.choice(["redact", "reset", "correct", "trim", "edit", "none"])
        is_elsewhere = random.random() < 0.3
        with as_another_process():
            if deed == "redact":
                intact = [each.seq for each in events(session, "USER_MSG") if not each.redacted]
                redact([(name, random.choice(intact))], actor=OPERATOR)
            elif deed == "reset":
                reset_context(session, actor=OPERATOR)
            elif deed == "correct":
                give_feedback(session, f"Mind point {turn}.", actor=OPERATOR)
        if deed == "trim":
            del customer.history[1:3]
        elif deed == "edit":
            customer.history[-2] = {"role": "user", "content": f"Edited {turn}."}
        if is_elsewhere or not is_cached:
            with as_another_process():
                take_turn(f"Turn {turn}.")
        else:
            take_turn(f"Turn {turn}.")
    return seen, [each.event_type for each in events(session)]


@pytest.mark.parametrize("seed", range(2))
def test_a_conversation_goes_the_same_with_and_without_the_caches(gateway, seed):
    cached = converse(gateway, "cached", seed, is_cached=True)

    assert cached == converse(gateway, "uncached", seed, is_cached=False)


def test_a_request_that_was_rolled_back_is_not_taken_for_the_one_in_its_place(gateway):
    customer = gateway.customer(session="s")
    customer.say("One.", say("First."))
    body = json.dumps({"messages": [*customer.history, {"role": "user", "content": "Lost."}]})
    request = read_request(body.encode(), session_name="s", is_retry=False)
    with transaction.atomic():
        lost = admit(*authorise(f"Bearer {gateway.token}", "support"), request)
        request_cache.digest_of_request(lost.session, lost.event.seq)
        transaction.set_rollback(True)

    customer.say("Two.", say("Second."))

    logged = events(customer.session, "MODEL_CALL")[-1].body
    assert logged.inputs["request"] == lost.event.seq
    assert logged.digest == digest_of(gateway.model.requests[-1])


def test_a_message_that_was_recognised_unread_is_still_a_whole_value():
    body = json.dumps({"messages": [{"role": "user", "content": "Hello."}]}).encode()
    first, again = (read_request(body, session_name="", is_retry=False).messages[0] for _ in "12")

    assert replace(again, role="user") == first
    assert again.payloads[0].text == "Hello."
