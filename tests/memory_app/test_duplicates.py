"""Likely duplicates and contradictions, and what the curator's other pages say."""

from datetime import timedelta

import pytest
from django.utils import timezone

from memory_app import duplicates, store
from memory_app.staleness import newest_revision
from tests.support.agents import OPERATOR, work
from tests.support.memories import keep, stored
from tests.support.pages import markup, words

pytestmark = pytest.mark.usefixtures("db")

MEMORIES = "/admin/memory_app/memory/"


def read(page):
    return words(markup(page))


def pairs(api, **query):
    found = api.get("/memories/pairs", **query)["pairs"]
    return [(each["older"]["text"], each["newer"]["text"], each["is_repeat"]) for each in found]


def test_pairs_are_found_by_words_or_meaning_within_a_scope(api, endpoint, monkeypatch):
    for text in ("The car is parked on Monday.", "The car is parked on Tuesday.", "The dog naps."):
        keep(text)
    keep("A puppy sleeps.")
    keep("The dog naps.", "user:zoe")
    keep("The dog naps in the sun.", "user:zoe")
    work()

    assert pairs(api) == [
        ("The dog naps.", "The dog naps in the sun.", True),
        ("The dog naps.", "A puppy sleeps.", False),
        ("The car is parked on Monday.", "The car is parked on Tuesday.", False),
    ]
    monkeypatch.setattr(duplicates, "LOOKED_AT", 3)
    assert len(pairs(api)) == 2
    assert len(pairs(api, before=api.get("/memories/pairs")["next"])) == 1


def test_one_click_settles_a_pair_as_it_was_shown(admin_browser, api):
    monday, tuesday = keep("We meet on Monday.", pinned=True), keep("We meet on Tuesday.")
    store.revise(monday, actor=OPERATOR, text="The team meets on Monday.")
    stale = newest_revision()
    store.revise(tuesday, actor=OPERATOR, text="The team meets on Tuesday.")

    def click(which, as_of):
        url = f"{MEMORIES}alike/{monday.pk}/{tuesday.pk}/"
        return read(admin_browser.post(url, {"keep": which, "as_of": as_of}, follow=True))

    assert "They may contradict" in read(admin_browser.get(f"{MEMORIES}alike/"))
    assert "Nothing was changed" in click("older", stale)
    assert "No duplicates were found" in click("both", newest_revision())
    store.revise(tuesday, actor=OPERATOR, importance=5)
    assert len(pairs(api)) == 1

    assert f"It supersedes memory {monday.pk}" in click("newer", newest_revision())
    assert [status for *_, status in stored()] == ["superseded", "active"]
    assert store.find_memory(tuesday.pk).pinned


def test_a_query_tried_for_an_agent_shows_what_it_would_recall(admin_browser):
    keep("Deploys freeze on Friday.")
    keep("Deploys need two reviews.", "agent:fleet")
    keep("Deploys are Zoe's job.", "user:zoe")

    def tried(**query):
        return read(admin_browser.get(f"{MEMORIES}try/", {"q": "deploys", **query}))

    assert tried(scope="agent:fleet").count("would be recalled") == 2
    assert tried(scope="user:zoe", agent="fleet").count("would be recalled") == 3


def test_a_memory_past_its_date_is_not_called_active(admin_browser):
    memory = keep("The freeze is on.", valid_until=timezone.now() - timedelta(days=1))
    for page in (MEMORIES, f"{MEMORIES}{memory.pk}/change/"):
        assert 'class="state superseded">expired' in admin_browser.get(page).text


def test_merging_proposals_says_that_it_approves_them(admin_browser):
    new = [store.New(store.Content(text=text, scope="shared"), "proposed") for text in "AB"]
    ids = [memory.pk for memory in store.add(new, actor=OPERATOR)]
    form = {"action": "merge", "_selected_action": ids, "confirmed": "1", "text": "A and B."}

    page = admin_browser.post(MEMORIES, form | {"as_of": newest_revision()}, follow=True)

    assert f"That approves what waited for review: {ids[0]}, {ids[1]}." in read(page)
