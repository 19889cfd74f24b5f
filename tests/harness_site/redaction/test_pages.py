import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from harness_site.models import Redaction
from harness_site.redaction import actions
from harness_site.redaction.plan import plan_forgetting, plan_redaction
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Conflict, Forbidden
from sessions_app.live.viewer import Viewer
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from tests.support.agents import events
from tests.support.api import Api
from tests.support.pages import markup, next_message, signed_in, words

FIRST = {"events": [{"session": "notes", "seq": 1}]}


@pytest.fixture
def leaky(session):
    append(session, UserMsg(text="It is <b>hunter22</b>"), AssistantMsg(text="So, hunter22."))
    return session


def test_an_admin_confirms_a_redaction_and_then_works_through_its_review(leaky):
    admin = signed_in("admin")
    assert "/redactions/new?target=notes/1" in markup(admin.get("/sessions/notes/events/1/"))
    watching = Viewer.admit(admin.session.session_key, "notes", cursor=2)

    question = markup(admin.get("/redactions/new", {"target": "notes/1"}))
    assert "Redact 1 event?" in question
    assert "&lt;b&gt;hunter22" in question
    assert not events(leaky)[0].redacted
    form = {"target": "notes/1", "reason": "A password"}
    review = admin.post("/redactions/new", form, follow=True)

    assert 'name="target" value="notes/2"' in markup(review)
    with pytest.raises(Forbidden):
        next_message(watching)
    admin.post("/redactions/new", {"target": "notes/2"})
    assert "To review 0" in words(markup(admin.get(review.redirect_chain[0][0])))
    thread = words(markup(admin.get("/sessions/notes/")))
    assert "admin erased event 1 . A password" in thread
    assert "hunter22" not in thread
    assert "1 event A password" in words(markup(admin.get("/redactions/")))


def test_forgetting_asks_first(db):
    admin = signed_in("admin")
    append(chat := open_session("chat", user="u1"), UserMsg(text="Hello"))

    assert "Nothing is held" in markup(admin.post("/redactions/forget", {"user": "u2"}))
    assert "erases 1 session" in markup(admin.post("/redactions/forget", {"user": "u1"}))
    assert not events(chat)[0].redacted
    done = admin.post("/redactions/forget", {"user": "u1", "confirmed": "yes"}, follow=True)

    assert "Forgot a user" in markup(done)
    assert events(chat)[0].redacted


def test_a_script_can_preview_redact_and_read_the_review(leaky, api):
    preview = api.post("/redactions", FIRST | {"dry_run": True})
    assert api.get("/redactions") == {"redactions": [], "next": None}

    done = api.post("/redactions", FIRST)

    assert done == api.get(f"/redactions/{done['id']}") == done | preview
    assert [lead["event"] for lead in done["review"]] == [{"session": "notes", "seq": 2}]
    api.get("/redactions/999", expect=404)
    api.post("/redactions", {"memories": [999]}, expect=404)


def test_nobody_but_an_admin_redacts(leaky):
    operator = signed_in("operator")
    assert "Redact" not in markup(operator.get("/sessions/notes/events/1/"))
    assert operator.post("/redactions/new", {"target": "notes/1"}).status_code == 403
    for role in ("operator", "agent"):
        Api.with_role(role).post("/redactions", FIRST, expect=403)
        Api.with_role(role).post("/forget", {"scope": "user:u1"}, expect=403)
    assert not Redaction.objects.exists()


def test_forgetting_asks_again_if_a_session_was_opened_after_its_confirmation(db):
    def confirm(page):
        form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))
        return admin.post("/redactions/forget", form | {"erase": "yes", "reason": "Asked to"})

    admin = signed_in("admin")
    open_session("first", user="u-17")
    question = markup(admin.post("/redactions/forget", {"user": "u-17"}))
    open_session("second", user="u-17")
    again = markup(confirm(question))
    assert "Nothing is erased yet" in again and "2 sessions" in again
    assert not Redaction.objects.exists()
    assert confirm(again).status_code == 302
    assert Redaction.objects.get().sessions.count() == 2


def test_two_like_redactions_at_once_are_one(leaky):
    def apply(plan):
        try:
            return actions.apply_plan(plan, actor="user:admin", reason="").pk
        finally:
            connection.close()

    plans = [plan_redaction([("notes", 1)]) for _ in range(3)]
    with ThreadPoolExecutor(2) as pool:
        numbers = {*pool.map(apply, plans[:2]), apply(plans[2])}
    assert numbers == {Redaction.objects.get().pk}
    assert events(leaky)[0].redacted


def test_a_forgetting_that_another_overtakes_is_not_stored(db, monkeypatch):
    open_session("first", user="u-17")
    stale = plan_forgetting("user:u-17")
    actions.forget("user:u-17", actor="user:admin")
    monkeypatch.setattr(actions, "plan_forgetting", lambda scope: stale)
    with pytest.raises(Conflict) as refusal:
        actions.forget("user:u-17", actor="user:admin")
    assert (refusal.value.code, Redaction.objects.count()) == ("erased_already", 1)
