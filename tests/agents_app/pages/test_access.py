"""Who may open each page about agents, and press each button."""

import pytest
from django.test import Client

from agents_app.definition.editing import key_of
from agents_app.oversight.alerts import raise_alert
from sessions_app.log.read import head_seq
from tests.support.pages import HTMX, markup

PAGES = ["/", "/inbox/", "/inbox/count", "/agents/fleet/", "/sessions/fleet/"]
FORM = {"decision": "approve", "text": "Stop.", "tool": "stop_instance", "then": "deny"}


@pytest.fixture
def actions(agent, ask):
    [request] = ask("i-1")
    alert = raise_alert(agent, agent.main_session, "Disk full", key="disk")
    rule = f"/agents/fleet/rules/{key_of(agent.definition.rules[0])}"
    before = head_seq(agent.main_session)
    yield [
        f"/inbox/approvals/{request.pk}",
        f"/inbox/alerts/{alert.pk}",
        f"/runs/{request.run_id}/cancel",
        f"{rule}/",
        f"{rule}/remove",
        "/inbox/batch",
        "/sessions/fleet/deny-and-send",
        "/pause",
        "/resume",
        *(f"/agents/fleet/{action}" for action in ("pause", "resume", "test", "rules/new/")),
    ]
    assert head_seq(agent.main_session) == before


def test_nobody_is_sent_to_sign_in(actions):
    answers = [Client().get(page) for page in PAGES] + [Client().post(a, FORM) for a in actions]
    assert {(a.status_code, a.url.partition("?")[0]) for a in answers} == {(302, "/sign-in/")}


def test_a_viewer_reads_every_page_but_is_offered_and_allowed_nothing(actions, viewer):
    for page in PAGES:
        assert "hx-post" not in markup(viewer.get(page)), page
    assert "Waiting for an operator" in markup(viewer.get("/inbox/"))
    for action in actions:
        answer = viewer.post(action, FORM, headers=HTMX)
        assert (answer.status_code, b"role" in answer.content) == (403, True), action


def test_nothing_happens_on_a_get_or_without_the_csrf_token(actions, admin):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = admin.cookies
    for action in actions:
        assert strict.post(action, FORM).status_code == 403
        assert admin.get(action, FORM | {"save": "yes"}).status_code in (200, 405, 422)


def test_what_does_not_exist_is_not_found(agent, operator):
    for action in ("/inbox/approvals/x", "/inbox/alerts/7", "/runs/x/cancel", "/agents/x/pause"):
        assert operator.post(action, FORM).status_code == 404
