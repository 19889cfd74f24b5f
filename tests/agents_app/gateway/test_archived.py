"""The gateway reads the archive only for a conversation that was idle, and has come back."""

import re

from django.core.management import call_command
from django.db import connection

from sessions_app.actions.feedback import give_feedback
from sessions_app.context.checkpoints import reset_context
from sessions_app.log.files import segments
from sessions_app.log.files.stores import Store
from sessions_app.models import Session
from tests.agents_app.gateway.sdks import ASK, DROP, assert_sound, deciding, hanging_up
from tests.support.agents import OPERATOR, types, work
from tests.support.archives import (
    archive,
    archive_idle,
    archive_unmounted,
    archived,
    never_reading_the_archive,
)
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


def test_an_idle_conversation_goes_on_as_if_it_had_not_been_archived(sdk, model, monkeypatch):
    sdk.define(ASK)
    sdk.name, outcomes, read, reads = "", [], Store.read, []

    def noting_locks(store, name):
        reads.append(connection.in_atomic_block)
        return read(store, name)

    for words, meanwhile in (("One", None), ("Two", archive_idle)):
        sdk.history.clear()
        sdk.say(f"{words}.", DROP, say("As you wish."), meanwhile=[deciding("deny")])
        sdk.say("Thanks.", say("Welcome."))
        session = Session.objects.latest("pk")
        give_feedback(session, "Offer a voucher.", actor=OPERATOR)
        work()
        if meanwhile:
            meanwhile()
            assert len(archived(session)) > 8
            segments.load.cache_clear()
            monkeypatch.setattr(Store, "read", noting_locks)
        for text in ("Back again.", "Goodbye."):
            sdk.say(text, say("Hello."))
        sent = re.sub(r"One|Two|_\d+|\w+_[0-9a-f]{8,}", "", str(model.requests[-1]))
        outcomes.append((types(session), sent))

    assert outcomes[0] == outcomes[1]
    assert "voucher" in sent and "drop_table" in sent
    assert reads == [False]
    call_command("verify")


def test_an_outage_refuses_only_the_conversation_that_needs_the_archive(gateway):
    customer = gateway.customer()
    customer.say("Hello", say("Hi"))
    work()
    archive_idle()
    before = types(customer.session)

    with archive_unmounted():
        assert gateway.customer().say("I am new", say("Hi")).is_success
        refused = customer.say("Back again")
    assert (refused.status_code, refused.headers["x-should-retry"]) == (503, "true")
    assert types(customer.session) == before
    assert customer.send(say("Welcome")).is_success
    assert types(customer.session).count("USER_MSG") == 2
