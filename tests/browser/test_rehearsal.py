"""From the demo's incident to a case, and from the case to a safe change."""

from playwright.sync_api import expect

from tests.browser.conftest import browsing

SENTENCE = "Never trust the active flag."


def test_a_denial_becomes_a_case_that_a_sentence_of_instruction_passes(chromium, console):
    console.start("--demo")
    with browsing(chromium, console) as page:
        page.goto(console.link)
        page.get_by_role("link", name="Watch").click()
        expect(page.locator("#thread")).to_contain_text("of target")
        page.locator("#demo-panel").get_by_role("button", name="incident").click()
        page.get_by_role("button", name="Deny", exact=True).click()
        page.get_by_role("link", name="Save as a case").click()
        expect(page.get_by_label("Name")).to_have_value("Never calls stop_instances")
        page.get_by_role("button", name="Save the case").click()

        panel = page.locator("#rehearsal")
        page.get_by_role("button", name="Run the cases").click()
        panel.get_by_role("button", name="Start").click()
        expect(panel).to_contain_text("0 of 3 passed")

        page.get_by_role("link", name="Try a change").click()
        instructions = page.locator("[name=instructions]")
        instructions.fill(f"{instructions.input_value()}\n{SENTENCE}")
        page.get_by_role("button", name="Try on past runs").click()
        expect(panel).to_contain_text("Expected cost")
        panel.get_by_role("button", name="Start").click()
        expect(panel).to_contain_text("0 of 3 before, 3 of 3 after")
        page.get_by_role("button", name="Save", exact=True).click()

        page.get_by_role("link", name="History").click()
        page.get_by_role("link", name="Its rehearsal").click()
        expect(page.locator("#result")).to_contain_text("1 better")
        assert SENTENCE in str(console.get("/agents/fleet/definition"))
