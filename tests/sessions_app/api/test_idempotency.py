import pytest

from sessions_app.models import AnsweredRequest
from tests.support.agents import types
from tests.support.api import Api

PATH = "/sessions/notes/feedback"
KEY = {"Idempotency-Key": "once"}


def test_a_retried_write_gets_the_first_answer_and_does_nothing(api, session):
    first = api.post(PATH, {"text": "Stop."}, headers=KEY)

    assert api.post(PATH, {"text": "Stop."}, headers=KEY) == first
    assert types(session) == ["FEEDBACK"]


def test_a_key_belongs_to_one_request_of_one_token(api, session):
    api.post(PATH, {"text": "Stop."}, headers=KEY)

    assert "different request" in api.post(PATH, {"text": "Go."}, 409, KEY)["detail"]
    assert Api.with_role("operator").post(PATH, {"text": "Stop."}, headers=KEY)["seq"] == 2


def test_a_refused_write_leaves_its_key_free(api, session):
    api.post(PATH, {"text": ""}, 422, KEY)
    assert api.post(PATH, {"text": "Stop."}, headers=KEY)["seq"] == 1


def test_a_write_that_has_not_finished_is_not_started_again(api, session):
    api.post(PATH, {"text": "Stop."}, headers=KEY)
    AnsweredRequest.objects.update(status=None)

    assert "has not finished" in api.post(PATH, {"text": "Stop."}, 409, KEY)["detail"]


@pytest.mark.usefixtures("session")
def test_a_key_opens_no_door():
    Api("wrong").post(PATH, {"text": "Stop."}, 401, KEY)
    assert not AnsweredRequest.objects.exists()
