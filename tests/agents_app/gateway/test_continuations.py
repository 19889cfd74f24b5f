"""Requests that hold only what is new, because the provider keeps the rest."""

import json

import openai
import pytest

from agents_app.gateway import holds
from agents_app.oversight.pausing import pause_agent, resume_agent
from sessions_app.actions.feedback import give_feedback
from sessions_app.context.rebuild import rebuild
from sessions_app.models import Session
from tests.agents_app.gateway.sdks import ASK, COUNT, DROP, Responses, deciding, doing, held
from tests.support.agents import OPERATOR, events
from tests.support.model_dialects import DIALECTS
from tests.support.model_rules import responses_violations
from tests.support.model_server import fail, interleaved, say


class Continuing(Responses):
    """Sends no session header, and of its history only what the provider lacks."""

    @property
    def session(self):
        return Session.objects.exclude(name="support").get()

    async def ask(self):
        await super().ask()
        self.history.clear()
        if "conversation" not in self.options:
            self.options = {"previous_response_id": self.reply.id}


@pytest.fixture
def read(monkeypatch):
    """Makes the server keep histories, as the provider does, and returns each that it read."""
    dialect, kept, histories = DIALECTS["/v1/responses"], {"conv": []}, []
    write = dialect.document

    def document(body, answer, usage):
        named = body.get("previous_response_id") or body.get("conversation")
        histories.append([*(kept[named] if named else ()), *body["input"]])
        assert responses_violations({"model": "m", "input": histories[-1]}) == []
        reply = write(body, answer, usage)
        kept[body.get("conversation") or reply["id"]] = histories[-1] + reply["output"]
        return reply

    monkeypatch.setattr(dialect, "document", document)
    return histories


@pytest.fixture(params=[{}, {"conversation": "conv"}], ids=["previous_response_id", "conversation"])
def sdk(request, gateway, model, read):
    client = Continuing(gateway, name="")
    client.options, client.agent = request.param, gateway.define(f'on_pause = "hold"\n{ASK}')
    yield client
    calls = events(client.session, "MODEL_CALL")
    assert [rebuild(client.session, call.body).body for call in calls] == model.requests


def assert_once_each(history, *words):
    text = json.dumps(history)
    assert [text.count(each) for each in words] == [1] * len(words)
    assert sorted(words, key=text.index) == list(words)


def test_the_model_reads_a_denial_an_edit_and_feedback_once_each(sdk, read):
    sdk.say("Hello.", say("Hi."))
    decisions = [deciding("deny", note="Not that."), deciding("approve", arguments={"table": "t"})]
    made = sdk.say("Tidy up.", interleaved(say("Dropping."), DROP), DROP, meanwhile=decisions)
    give_feedback(sdk.session, "Use words.", actor=OPERATOR)
    sdk.give_results(say("Tidied."))
    sdk.say("Thanks.", say("Welcome."))

    assert made == [("drop_table", {"table": "t"})]
    said = ("Hi.", "Tidy up.", "Dropping.", "Not that.", "Done.", "They changed", "Use words.")
    assert_once_each(read[-1], *said, "Tidied.", "Thanks.")
    assert len(events(sdk.session, "USER_MSG")) == 3


def test_the_provider_is_told_what_happened_during_a_pause_and_a_take_over(sdk, read):
    def answering(text):
        return doing(
            lambda h: holds.take_over(h.session, h.request_seq, text, actor=OPERATOR), held
        )

    sdk.say("Hello.", say("Hi."))
    pause_agent(sdk.agent, actor=OPERATOR)
    sdk.say("Anyone?", meanwhile=[answering("A person here.")])
    sdk.say(
        "Count.", COUNT, meanwhile=[doing(lambda _: resume_agent(sdk.agent, actor=OPERATOR), held)]
    )
    sdk.give_results(interleaved(say("Dropping."), DROP), meanwhile=[answering("I will do it.")])
    sdk.say("Thanks.", say("Welcome."))
    sdk.say("Bye.", say("So long."))

    said = ("Hi.", "Anyone?", "A person here.", "Count.", "Done.", "Dropping.", "in your place")
    assert_once_each(read[-1], *said, "I will do it.", "Thanks.", "Welcome.", "Bye.")


def test_the_same_words_again_are_a_new_message_but_a_retry_is_not(sdk, read):
    sdk.say("Go on.", say("One."))
    give_feedback(sdk.session, "Use words.", actor=OPERATOR)
    with pytest.raises(openai.APIError):
        sdk.say("Go on.", fail(500))
    sdk.send(say("Two."))
    sdk.say("Go on.", say("Three."))

    assert_once_each(read[-1], "One.", "Use words.", "Two.")
    assert len(events(sdk.session, "USER_MSG")) == 3
