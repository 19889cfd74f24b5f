"""Finding an event in a browser whose clock is in Tokyo."""

import re

import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_a_reader_filters_by_local_time_then_searches_and_traces(owner, shared):
    def post(text, **envelope):
        event = {"event_type": "USER_MSG", "payload": {"text": text}, **envelope}
        shared.post("/sessions/zoo/events", {"events": [event]})

    page = owner
    shared.post("/sessions", {"name": "zoo"})
    post("The early okapi", timestamp="2026-01-01T00:30:00Z", metadata={"correlation_id": "c1"})
    post("The late okapi", timestamp="2026-01-01T01:30:00Z", metadata={"correlation_id": "c1"})

    page.goto("/sessions/zoo/")
    page.get_by_role("link", name="Filter").first.click()
    page.get_by_label("From").fill("2026-01-01T10:00")
    page.locator(".picker summary").click()
    page.get_by_label("User", exact=True).check()
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(re.compile(r"type=USER_MSG&since=2026-01-01T01%3A00%3A00.000Z$"))
    expect(page.get_by_label("From")).to_have_value("2026-01-01T10:00")
    expect(page.locator(".row")).to_have_text([re.compile("late okapi")])

    post("A new one")
    page.get_by_role("link", name="Show 1 new match").click()
    expect(page.locator(".row")).to_have_text([re.compile("A new one")])

    page.goto("/search/")
    page.get_by_label("Words").fill("okapis")
    page.get_by_role("button", name="Last hour").click()
    expect(page.locator("mark")).to_have_count(2)
    page.get_by_role("link", name="Trace", exact=True).first.click()
    page.get_by_role("link", name="The early okapi").click()
    expect(page.locator("#event-1")).to_have_attribute("aria-current", "true")
