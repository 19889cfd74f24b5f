"""How an operator's words reach an external agent's model."""

from agents_app.gateway.render import FRAME
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.orders import retire_order
from sessions_app.context.checkpoints import reset_context
from tests.support.agents import OPERATOR, said
from tests.support.model_server import alternation_violations, call, calls, fail, say


def place_of(text, messages):
    [place] = [n for n, message in enumerate(messages) if text in (message["content"] or "")]
    return place


def test_feedback_goes_before_the_users_last_words_and_stays_there(gateway):
    ann = gateway.customer()
    ann.say("One.", say("First."))
    give_feedback(ann.session, "Offer a refund.", actor=OPERATOR)
    ann.say("Two.", say("Second."))
    earlier = gateway.forwarded
    ann.say("Three.")

    assert earlier[3]["role"] == "user"
    assert earlier[3]["content"].startswith(FRAME)
    assert place_of("Offer a refund.", earlier) == 3
    assert gateway.forwarded[: len(earlier)] == earlier
    assert "refund" not in str(ann.history)


def test_feedback_given_during_a_call_follows_all_of_its_results(gateway):
    ann = gateway.customer()
    ann.say("Hello.")

    def interrupted(body):
        give_feedback(ann.session, "Check twice.", actor=OPERATOR)
        return calls(call("find"), call("find"))

    ann.say("Find both.", interrupted)
    ann.give_results()

    assert [message["role"] for message in gateway.forwarded[-3:]] == ["tool", "tool", "user"]
    assert "Check twice." in gateway.forwarded[-1]["content"]


def test_feedback_goes_before_a_reply_that_the_client_has_begun(gateway):
    ann = gateway.customer(session="s")
    ann.say("Hello.")
    give_feedback(ann.session, "Be brief.", actor=OPERATOR)
    ann.history += [{"role": "user", "content": "JSON?"}, {"role": "assistant", "content": "{"}]
    ann.send()

    assert place_of("Be brief.", gateway.forwarded) == len(gateway.forwarded) - 3


def test_feedback_outlives_a_failed_call_and_the_history_around_it(gateway):
    ann = gateway.customer(session="s")
    ann.say("One.")
    give_feedback(ann.session, "Be brief.", actor=OPERATOR)
    ann.say("Two.", fail(500))
    del ann.history[1:]
    ann.say("Something else.")

    assert place_of("Be brief.", gateway.forwarded) == 1


def test_an_order_for_the_agent_is_in_every_conversation_until_it_is_retired(gateway):
    main = gateway.define().main_session
    ann, bob = gateway.customer(user="ann"), gateway.customer(user="bob")
    ann.say("Hello.")
    order = give_feedback(main, "No refunds.", actor=OPERATOR, standing=True, agent_wide=True)
    for customer in (ann, bob, ann):
        customer.say("Refund me.")
        assert str(gateway.forwarded).count("No refunds.") == 1

    retire_order(main, order.body.order_id, actor=OPERATOR)
    ann.say("Please.")
    assert "no longer applies:\nNo refunds." in gateway.forwarded[-2]["content"]
    gateway.customer(user="cy").say("Hello.")
    assert "No refunds." not in str(gateway.forwarded)


def test_an_order_that_was_retired_before_any_request_is_never_sent(gateway):
    ann = gateway.customer()
    ann.say("Hello.")
    order = give_feedback(ann.session, "No refunds.", actor=OPERATOR, standing=True)
    retire_order(ann.session, order.body.order_id, actor=OPERATOR)
    ann.say("Refund me.")

    assert gateway.forwarded == ann.history[:-1]


def test_a_reset_drops_old_feedback_but_no_order_and_nothing_unseen(gateway):
    ann = gateway.customer()
    ann.say("One.")
    give_feedback(ann.session, "Old words.", actor=OPERATOR)
    give_feedback(ann.session, "An order.", actor=OPERATOR, standing=True)
    ann.say("Two.")
    give_feedback(ann.session, "New words.", actor=OPERATOR)
    reset_context(ann.session, actor=OPERATOR)
    ann.say("Three.")

    sent = str(gateway.forwarded)
    assert ("Old words." in sent, "An order." in sent, "New words." in sent) == (False, True, True)


def test_notes_keep_strict_alternation(gateway, model):
    gateway.define(model_extra="strict_alternation = true")
    ann = gateway.customer()
    ann.say("One.")
    for text in ("First note.", "Second note."):
        give_feedback(ann.session, text, actor=OPERATOR)
    ann.say("Two.", call("find"))
    give_feedback(ann.session, "Third note.", actor=OPERATOR)
    ann.give_results()

    assert "".join(said(model.requests[-1], "user")).count(" note.") == 3
    assert [alternation_violations(request) for request in model.requests] == [[]] * 3
