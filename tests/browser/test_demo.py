"""A new user's first minutes, against `harness up --demo`."""

from functools import partial

import pytest
from playwright.sync_api import expect

CAP = "never run more than 6 instances"
NOTE = "The flag is about the dispatcher. Leave the fleet running."


@pytest.fixture
def console(console):
    console.start = partial(console.start, "--demo")
    return console


def request_after(console, event_type):
    """The messages of the first step that was built after the first event of this type."""
    events = console.events("fleet")
    seq = next(event["seq"] for event in events if event["event_type"] == event_type)
    calls = (event["payload"] for event in events if event["event_type"] == "MODEL_CALL")
    at = next(c["built_at"] for c in calls if c["purpose"] == "step" and c["built_at"] >= seq)
    messages = console.get("/sessions/fleet/context", at=at)["messages"]
    return [message["content"] for message in messages if message["role"] == "user"]


def test_a_visitor_sets_a_limit_and_then_denies_the_incidents_request(page, console):
    page.goto(console.link)
    page.get_by_role("link", name="Watch").click()
    thread, panel = page.locator("#thread"), page.locator("#demo-panel")
    expect(page.locator("#status")).to_contain_text("not a language model")
    expect(thread).to_contain_text("97% of target")

    box = page.get_by_role("textbox", name="Feedback")
    box.fill(CAP)
    box.press("Enter")
    expect(thread).to_contain_text(f"I will {CAP}")
    expect(panel.locator(".instances li")).to_have_count(6)
    assert f"Feedback from your operator:\n{CAP}" in request_after(console, "FEEDBACK")

    expect(panel).to_contain_text("misreads the flag on purpose")
    panel.get_by_role("button", name="incident").click()
    expect(thread).to_contain_text("This would stop most of the fleet")
    expect(panel).to_contain_text("Pending59")
    page.get_by_role("textbox", name="Note").fill(NOTE)
    page.get_by_role("button", name="Deny", exact=True).click()

    expect(thread).to_contain_text(f"I have your note: “{NOTE}”")
    expect(thread).to_contain_text("Every instance stays up")
    assert any(NOTE in message for message in request_after(console, "APPROVAL_DECIDED"))
    assert console.get("/approvals", status="pending")["approvals"] == []
