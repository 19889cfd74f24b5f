"""A page's post that is sent again does not act again."""

from urllib.parse import urlencode

import pytest

from harness_site.redaction.remnants import clear_answers
from sessions_app.log.read import read_events
from sessions_app.models import AnsweredRequest, Session, Token
from tests.support.pages import HTMX, signed_in


def post(client, path, key="k1", headers=HTMX, **values):
    body = urlencode(values | {"idempotency_key": key})
    return client.post(path, body, "application/x-www-form-urlencoded", headers=headers)


def feedback(session):
    return [event.body.text for event in read_events(session, event_type="FEEDBACK")]


def test_a_repeat_is_told_so_and_another_key_person_or_text_acts(operator, fleet):
    say = "/sessions/fleet/say"
    first, again = (post(operator, say, text="a", csrfmiddlewaretoken=n) for n in "12")
    assert (first.status_code, again.status_code) == (204, 204)
    assert "Harness-Notice" in again and "Harness-Notice" not in first
    assert feedback(fleet) == ["a"]

    post(operator, say, text="b")
    post(operator, say, key="k2", text="a")
    post(signed_in("admin"), say, text="a")
    assert feedback(fleet) == ["a", "b", "a", "a"]


@pytest.mark.parametrize(("headers", "place"), [(HTMX, "HX-Redirect"), ({}, "Location")])
def test_a_repeated_fork_leads_to_the_first(operator, fleet, headers, place):
    first, again = (post(operator, "/sessions/fleet/fork", headers=headers, at=1) for _ in "12")
    assert again[place] == first[place]
    clear_answers()
    assert post(operator, "/sessions/fleet/fork", headers=headers, at=1).status_code == 409
    assert Session.objects.exclude(forked_from=None).count() == 1


def test_a_refused_post_may_be_sent_again_and_an_unfinished_one_may_not(operator, fleet):
    assert post(operator, "/sessions/fleet/fork", at=2).status_code == 404
    post(operator, "/sessions/fleet/say", text="a")
    assert post(operator, "/sessions/fleet/fork", at=2).status_code == 200

    AnsweredRequest.objects.update(status=None)
    assert post(operator, "/sessions/fleet/say", text="a").status_code == 409
    assert feedback(fleet) == ["a"]


def test_a_page_that_shows_a_secret_is_neither_kept_nor_made_again(db):
    admin, path = signed_in("admin"), "/admin/sessions_app/token/add/"
    first, again = (post(admin, path, headers={}, name="ci", role="viewer") for _ in "12")
    assert (first.status_code, again.status_code) == (200, 409)
    assert Token.objects.count() == 1
    assert AnsweredRequest.objects.get().body == '{"headers": {}}'
