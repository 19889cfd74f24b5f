"""The gateway never reads the archive, even for a history that it last saw long ago."""

from django.core.management import call_command

from sessions_app.actions.feedback import give_feedback
from sessions_app.context.checkpoints import reset_context
from tests.agents_app.gateway.sdks import ASK, DROP, assert_sound, deciding, hanging_up
from tests.support.agents import OPERATOR
from tests.support.archives import archive, archived, never_reading_the_archive
from tests.support.model_server import say


def test_conversations_go_on_without_the_archive(gateway, monkeypatch):
    early, late = gateway.customer(session="shared"), gateway.customer(session="shared")
    for customer, name in ((early, "Early"), (late, "Late")):
        for number in range(3):
            customer.say(f"{name} {number}", say(f"Reply to {name} {number}"))
    reset_context(late.session, actor=OPERATOR)
    give_feedback(late.session, "Offer a voucher.", actor=OPERATOR)
    archive()
    assert archived(late.session)

    with never_reading_the_archive(monkeypatch):
        assert late.say("More", say("Yes")).is_success
        assert "Offer a voucher." in str(gateway.forwarded)
        early.history[1]["name"] = "reworded"
        assert early.say("Back again", say("Welcome")).is_success
        assert early.history[1] in gateway.forwarded
    call_command("verify")


def test_an_unseen_exchange_and_a_held_reply_outlast_archiving(sdk, model, monkeypatch):
    sdk.define(ASK)
    sdk.say("Tidy up.", DROP, say("As you wish."), meanwhile=[deciding("deny")])
    sdk.say("Now do.", DROP, meanwhile=[hanging_up])
    reset_context(sdk.session, actor=OPERATOR)
    archive()

    with never_reading_the_archive(monkeypatch):
        assert len(sdk.send(meanwhile=[deciding("approve")])) == 1
        sdk.give_results(say("Done."))
    assert_sound(sdk, model)
