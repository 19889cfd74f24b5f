import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_an_operator_remembers_a_message_and_pins_it_in_the_admin(page, console):
    console.post("/sessions", {"name": "notes"})
    message = {"event_type": "USER_MSG", "payload": {"text": "Tea is at four."}}
    console.post("/sessions/notes/events", {"events": [message]})
    page.goto(console.link)
    page.goto("/sessions/notes/")

    page.get_by_role("button", name="Remember").click()
    expect(page.locator("#thread")).to_contain_text("shared · memory 1")
    page.get_by_role("link", name="Memory", exact=True).click()
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("pin")
    page.get_by_role("button", name="Go").click()

    expect(page.locator("#result_list")).to_contain_text("active, pinned")
