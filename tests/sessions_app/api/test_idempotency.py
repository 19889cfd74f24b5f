from hashlib import sha256

import pytest
from django.db import OperationalError

from sessions_app.api import actions, events
from sessions_app.log.append import append_to_each
from sessions_app.models import AnsweredRequest
from tests.support.agents import Death, types
from tests.support.api import Api

PATH = "/sessions/notes/feedback"
KEY = {"Idempotency-Key": "once"}


def test_a_retried_write_gets_the_first_answer_and_does_nothing(api, session):
    first = api.post(PATH, {"text": "Stop."}, headers=KEY)

    assert api.post(PATH, {"text": "Stop."}, headers=KEY) == first
    assert types(session) == ["FEEDBACK"]


def test_a_key_belongs_to_one_request_of_one_token(api, session):
    api.post(PATH, {"text": "Stop."}, headers=KEY)

    assert api.post(PATH, {"text": "Go."}, 409, KEY)["code"] == "idempotency_key_reused"
    assert Api.with_role("operator").post(PATH, {"text": "Stop."}, headers=KEY)["seq"] == 2


def test_a_refused_write_leaves_its_key_free(api, session):
    api.post(PATH, {"text": ""}, 422, KEY)
    assert api.post(PATH, {"text": "Stop."}, headers=KEY)["seq"] == 1


def test_a_write_that_has_not_finished_is_not_started_again(api, session):
    api.post(PATH, {"text": "Stop."}, headers=KEY)
    AnsweredRequest.objects.update(status=None)

    assert api.post(PATH, {"text": "Stop."}, 409, KEY)["code"] == "outcome_unknown"


def test_feedback_that_a_crash_cut_short_is_given_once_by_the_retry(api, session, monkeypatch):
    def die(event):
        raise Death

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(actions, "served", die)
        api.post(PATH, {"text": "Stop."}, headers=KEY)

    assert api.post(PATH, {"text": "Stop."}, headers=KEY)["seq"] == 1
    assert types(session) == ["FEEDBACK"]


def test_a_commit_whose_acknowledgement_was_lost_is_not_made_again(api, session, monkeypatch):
    def commit_and_lose_the_connection(*arguments, **options):
        append_to_each(*arguments, **options)
        raise OperationalError("server closed the connection unexpectedly")

    batch = {"events": [{"event_type": "USER_MSG", "payload": {"text": "Hello."}}]}
    monkeypatch.setattr(events, "append_to_each", commit_and_lose_the_connection)
    api.post("/sessions/notes/events", batch, 503, KEY)

    assert api.post("/sessions/notes/events", batch, 409, KEY)["code"] == "outcome_unknown"
    assert types(session) == ["USER_MSG"]


@pytest.mark.usefixtures("session")
def test_a_key_opens_no_door():
    Api("wrong").post(PATH, {"text": "Stop."}, 401, KEY)
    assert not AnsweredRequest.objects.exists()


def test_the_stored_digest_cannot_confirm_a_guess_but_a_released_one_is_honoured(api, session):
    body = b'{"text": "The password is hunter2."}'
    guess = sha256(f"POST /api/v1{PATH}\n".encode() + body).hexdigest()

    def send():
        return api.client.post(f"/api/v1{PATH}", body, "application/json", headers=KEY)

    first = send()
    assert AnsweredRequest.objects.get().request != guess

    AnsweredRequest.objects.update(request=guess)
    assert send().json() == first.json() and types(session) == ["FEEDBACK"]
