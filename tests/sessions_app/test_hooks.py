"""Hooks, and the released signals that lead to them."""

from contextlib import contextmanager

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command

from agents_app import receivers
from sessions_app import hooks, signals
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Conflict, NotFound
from sessions_app.management import base
from sessions_app.models import Session


@contextmanager
def connected(signal, receiver, sender=None):
    signal.connect(receiver, sender=sender)
    try:
        yield
    finally:
        signal.disconnect(receiver, sender=sender)


def refuse(**details):
    raise Conflict("Not today.", code="closed")


def test_a_function_cannot_be_connected_twice():
    with pytest.raises(ImproperlyConfigured):
        hooks.warning_raised.connect(receivers.alert)


def test_a_receiver_of_a_released_signal_is_called_once_until_it_disconnects(db):
    heard = []

    def receiver(sender, signal, session):
        heard.append(session.name)

    for name in ("one", "two"):
        with connected(signals.session_opened, receiver, sender=Session):
            open_session(name)
    open_session("three")

    assert heard == ["one", "two"]


def test_a_receiver_of_a_released_signal_can_refuse(db):
    with connected(signals.session_opened, refuse), pytest.raises(Conflict) as refusal:
        open_session("one")
    assert refusal.value.code == "closed"
    assert not Session.objects.filter(name="one").exists()

    with connected(base.command_starting, refuse), pytest.raises(CommandError) as failure:
        call_command("reindex")
    assert failure.value.__cause__.code == "closed"


def test_a_receiver_of_a_released_signal_can_answer(session):
    def receiver(**details):
        return 7

    with connected(signals.awaited_input_asked, receiver):
        assert hooks.input_awaited_after(session=session) == [None, 7]
        sent = signals.awaited_input_asked.send(Session, session=session)

    assert sent == [(receivers.awaited_after, None), (receiver, 7)]


def test_sending_a_released_signal_reaches_the_agents(db):
    with pytest.raises(NotFound):
        signals.session_opened.send(Session, session=Session(name="one", agent="nobody"))
