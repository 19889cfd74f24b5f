"""Who may open each page and press each button."""

import pytest
from django.test import Client
from django.views.defaults import server_error

from sessions_app.access.credentials import ensure_owner, new_sign_in_secret
from sessions_app.feedback import give_feedback
from sessions_app.log.read import head_seq
from sessions_app.models import Session
from tests.support.agents import run
from tests.support.pages import HTMX, markup, words

PAGES = [
    "/",
    "/sessions/fleet/",
    "/sessions/fleet/rows?after=0&through=3",
    "/sessions/fleet/search?q=instances",
    "/sessions/fleet/events/1/",
    "/sessions/fleet/events/1/event.json",
    "/sessions/fleet/events/1/text.txt",
    "/sessions/fleet/inspect/3/",
    "/sessions/fleet/inspect/3/request.json",
]
ACTIONS = [
    *(f"/sessions/fleet/{a}" for a in ("say", "state", "summarise", "reset", "fork", "run")),
    *(
        f"/sessions/fleet/{a}"
        for a in ("pause", "resume", "orders/1/retire", "summaries/1/correct")
    ),
    "/agents/fleet/conversations",
    "/agents/fleet/resume",
]


@pytest.fixture
def busy(agent, fleet):
    give_feedback(fleet, "At most 6 instances.", actor="user:operator", standing=True)
    run(agent)
    return fleet


def test_nobody_is_sent_to_sign_in_from_every_page_and_action(busy):
    answers = [Client().get(page) for page in PAGES] + [Client().post(url) for url in ACTIONS]
    assert {(a.status_code, a.url.partition("?")[0]) for a in answers} == {(302, "/sign-in/")}


def test_a_viewer_reads_every_page_and_is_offered_no_control(busy, viewer, operator):
    for page in PAGES:
        assert "hx-post" not in markup(viewer.get(page)), page
    assert "hx-post" in markup(operator.get("/sessions/fleet/"))


def test_a_viewer_is_refused_every_action(busy, viewer):
    before = head_seq(busy)
    for action in ACTIONS:
        answer = viewer.post(action, {"text": "Stop.", "at": 1, "if_seq": 0}, headers=HTMX)
        assert (answer.status_code, b"operator role" in answer.content) == (403, True), action
    assert (head_seq(busy), Session.objects.count()) == (before, 1)


def test_no_action_happens_on_a_get_or_without_the_csrf_token(busy, operator):
    before = head_seq(busy)
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = operator.cookies
    for action in ACTIONS:
        assert strict.post(action, {"text": "Stop."}).status_code == 403
        assert operator.get(action).status_code == (200 if action.endswith("state") else 405)
    assert head_seq(busy) == before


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
