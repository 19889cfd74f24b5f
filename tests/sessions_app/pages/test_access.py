"""Signing in and out, and the pages that say what went wrong."""

import pytest
from django.test import Client
from django.views.defaults import server_error

from sessions_app.access.tokens import ensure_owner, new_sign_in_secret
from tests.support.pages import markup, words


def test_a_link_signs_in_once(db):
    link = f"/sign-in/{new_sign_in_secret(ensure_owner())}"
    first, second = Client(), Client()
    assert first.get(link).url == "/"
    assert "owner" in words(markup(first.get("/")))

    refused = second.get(link)
    assert refused.status_code == 403
    assert b"harness login" in refused.content
    assert second.get("/").status_code == 302


def test_signing_out_ends_access(operator):
    operator.post("/sign-out/")
    assert operator.get("/").status_code == 302


def test_the_admin_sends_a_stranger_to_the_same_sign_in(db):
    assert "harness login" in markup(Client().get("/admin/", follow=True))


def test_the_health_check_is_open(db):
    assert Client().get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("url", "status", "sentence"),
    [
        ("/nowhere", 404, "no page at this address"),
        ("/sessions/other/", 404, "There is no session 'other'"),
        ("/sessions/notes/?at=9", 404, "has no event 9"),
        ("/sessions/notes/?at=soon", 422, "Enter a whole number"),
        ("/sessions/notes/?run=r9", 404, "no event of run r9"),
        (f"/sessions/notes/inspect/{10**30}/", 404, "has no event"),
        ("/sessions/notes/rows?after=-1&through=3", 422, "greater than or equal to 0"),
        ("/?q=%00", 422, "Null characters"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(session, viewer, url, status, sentence):
    answer = viewer.get(url)
    assert answer.status_code == status
    assert sentence in words(answer.content.decode())
    assert b"console.css" in answer.content


def test_the_page_for_a_crash_needs_no_database(rf):
    assert b"Something went wrong" in server_error(rf.get("/")).content


def test_an_action_on_what_does_not_exist_is_not_found(operator):
    for action in ("/inbox/approvals/x", "/inbox/alerts/7", "/runs/x/cancel", "/agents/x/pause"):
        assert operator.post(action, {"decision": "approve"}).status_code == 404
