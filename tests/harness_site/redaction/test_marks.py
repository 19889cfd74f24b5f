"""Redaction by the secret's own words."""

import io
import re

import pytest
from django.core.management import call_command

from harness_site.models import Redaction
from harness_site.redaction.reports import review_of
from memory_app import store
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from tests.support.agents import OPERATOR, events
from tests.support.archives import archive, finished
from tests.support.leaks import holders_of
from tests.support.memories import keep, stored
from tests.support.pages import markup, signed_in

SECRET = "Ibex4471qq"
NEW = "/redactions/new"


@pytest.fixture
def pasted(session):
    append(
        session,
        UserMsg(text=f"Never launch H100. Use {SECRET} to log in."),
        AssistantMsg(text="I will never launch an H100."),
        AssistantMsg(text="filler " * 100 + f"<b>pw={SECRET.lower()}</b>"),
    )
    store.revise(keep(f"Log in with {SECRET}."), actor=OPERATOR, text="Log in first.")
    return session


def seen_at(page):
    return re.search(r'name="seen_at" value="([^"]*)"', page)[1]


def test_one_request_erases_the_words_from_rows_blobs_the_archive_and_histories(pasted, api):
    finished("cold", UserMsg(text=f"Archived: {SECRET}"))
    archive()
    append(open_session("big"), UserMsg(text="a " * 30_000 + SECRET + " z" * 30_000))
    keep(f"{SECRET} is the password.")
    body = {"words": [SECRET], "reason": f"{SECRET} leaked"}

    preview = api.post("/redactions", body | {"dry_run": True})
    done = api.post("/redactions", body)

    assert len(preview["matches"]) == 6 and SECRET.lower() not in str(preview).lower()
    assert (len(done["events"]), len(done["histories"]), done["review"]) == (4, 1, [])
    assert holders_of(SECRET) == set()
    assert stored() == [("Log in first.", "shared", "active")]
    assert not events(pasted)[1].redacted
    assert api.post("/redactions", body, expect=404)["code"] == "no_match"
    assert api.post("/redactions", {"words": ["in"]}, expect=422)["code"] == "invalid"


def test_the_page_erases_the_matches_that_it_showed_once_and_lists_later_ones(pasted):
    admin = signed_in("admin")
    form = {"target": "notes/1", "words": SECRET, "reason": "A password", "erase": "yes"}

    page = markup(admin.post(NEW, form))
    assert "Nothing is erased yet" in page and not Redaction.objects.exists()
    assert page.count("<mark>") == 3 and "&lt;b&gt;pw=<mark>ibex4471qq</mark>" in page
    [late] = append(pasted, UserMsg(text=f"Again: {SECRET}"))
    form |= {"found": SECRET, "seen_at": seen_at(page)}
    first, second = admin.post(NEW, form), admin.post(NEW, form)

    assert second.url == f"{first.url}?again"
    assert [item.event.seq for item in review_of(Redaction.objects.get())] == [late.seq]
    assert [event.redacted for event in events(pasted)[:4]] == [True, False, True, False]


def test_a_memory_that_changed_is_not_erased_and_a_user_is_forgotten_once(db):
    admin, memory = signed_in("admin"), keep("Tea is at four.", "user:u1")
    form = {"target": memory.pk, "seen_at": seen_at(markup(admin.get(NEW, {"target": memory.pk})))}
    store.revise(memory, actor=OPERATOR, text="Tea is at five.")
    assert admin.post(NEW, form).status_code == 409

    form |= {"user": "u1", "confirmed": "yes"}
    first, second = (admin.post("/redactions/forget", form) for _ in range(2))
    assert (second.url, Redaction.objects.count()) == (f"{first.url}?again", 1)


def test_the_command_reads_the_words_from_standard_input_and_never_prints_them(pasted, monkeypatch):
    printed = io.StringIO()
    for flags in (["--dry-run"], []):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{SECRET}\n"))
        call_command("redact", "--words", *flags, stdout=printed)

    assert "Use [marked] to log in." in printed.getvalue()
    assert SECRET.lower() not in printed.getvalue().lower()
    assert holders_of(SECRET) == set()
