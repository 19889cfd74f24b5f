"""A new user connects an agent that runs elsewhere, with nothing but the browser and a paste."""

import sys

from playwright.sync_api import expect

from tests.browser.test_every_page import LOOKS, faults_of
from tests.support.isolation import isolated
from tests.support.model_server import say


def test_a_copied_snippet_runs_and_the_page_turns_to_its_conversation(
    page, console, model, tmp_path
):
    def check_looks():
        assert [fault for look in LOOKS for fault in faults_of(page, *look)] == []

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(console.link)
    page.get_by_role("link", name="Connect an agent").click()
    page.locator("[name=model]").select_option("new:openai")
    page.get_by_label("Model name").fill("scripted")
    page.get_by_label("Address").fill(f"{model.url}/v1")
    page.get_by_role("button", name="Connect").click()
    page.locator("#snippet-agents").get_by_role("button", name="Copy").click()
    expect(page.locator("#snippet-agents button")).to_have_text("Copied")
    pasted = [sys.executable, "-c", page.evaluate("navigator.clipboard.readText()")]
    check_looks()

    def run(answer):
        model.script(say(answer))
        with isolated(pasted, console, tmp_path / "person") as process:
            assert process.wait(timeout=60) == 0

    run("Hello from elsewhere.")
    expect(page.locator("#thread")).to_contain_text("Hello from elsewhere.")

    page.goto("/")
    page.get_by_role("link", name="Watch").click()
    expect(page.locator("#conversations .listed")).to_have_count(1)
    run("And once more.")
    expect(page.locator("#conversations .listed").first).to_contain_text("And once more.")
    check_looks()
    for address in ("/agents/coder/", "/agents/coder/settings/", "/agents/coder/connect/"):
        page.goto(address)
        check_looks()
