"""Getting about by keyboard."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.model_server import call, calls, say


@pytest.mark.slow
def test_a_request_is_found_and_denied_by_keyboard_and_no_key_fires_while_typing(
    page, console, model, tools
):
    console.apply(agent_file(model, "memory = false\n" + tools.fleet))
    model.script(calls(call("delete_volume", id="v-1"), call("delete_volume", id="v-2")), say("Ok"))
    page.goto(console.link)
    page.goto("/sessions/fleet/")
    console.post("/agents/fleet/runs")
    expect(page.locator(".run")).to_contain_text("Waiting for approval")
    expect(page.locator("#waiting")).to_contain_text("2 requests wait")

    page.keyboard.press("?")
    expect(page.locator("#dialog")).to_contain_text(re.compile("iInbox.*fWrite to the agent", re.S))
    page.keyboard.press("Escape")
    page.keyboard.type("fis a ham?")
    expect(page.get_by_role("textbox", name="Feedback")).to_have_value("is a ham?")
    page.keyboard.press("Escape")
    page.keyboard.press("i")
    page.wait_for_url("/inbox/")

    page.keyboard.type("jjkjnjust keep it")
    second = page.locator(".item", has_text="v-2")
    expect(second.get_by_label("Note")).to_have_value("just keep it")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(second).to_contain_text("Denied by owner")

    page.goto("/sessions/fleet/")
    expect(page.locator(".run")).to_contain_text("Waiting for approval")
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator(".run")).to_contain_text("Done")
