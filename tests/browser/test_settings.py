"""The settings forms act on what a person saw and typed, or say why they did not."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file, said
from tests.support.console import eventually
from tests.support.model_server import call, say

pytestmark = pytest.mark.slow


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fleet(model, tools, *, token="first-token-6d1f9b3a", extra=""):
    table = f"""{extra}
        [[agents.fleet.tools]]
        name = "refund"
        url = "{tools.url}/refund"
        headers.Authorization = "Bearer {token}"
        [[agents.fleet.rules]]
        tool = "refund"
        then = "ask"
    """
    return agent_file(model, table)


def test_forms_refuse_in_their_own_words_and_keep_the_typing(page, console, model, tools):
    console.apply(fleet(model, tools))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(console.link)
    refusal = page.locator("form .refusal")

    page.goto("/agents/fleet/tools/refund/")
    press(page, "Remove")
    expect(page.get_by_text("Remove its rule first.")).to_be_visible()
    press(page, "Test tool")
    expect(page.get_by_role("button", name="Call it anyway")).to_be_visible()
    page.locator("[name=parameters]").fill('{"amount": {"type": "number"}}')
    expect(page.get_by_role("button", name="Call it anyway")).to_have_count(0)
    press(page, "Save")
    expect(refusal).to_contain_text("Parameters: The model would not see amount")
    expect(page.locator("[name=parameters]")).to_have_value('{"amount": {"type": "number"}}')

    page.goto("/agents/fleet/settings/")
    console.apply(fleet(model, tools, extra='every = "1d"'))
    page.locator("[name=every]").fill("2d")
    press(page, "Save")
    expect(refusal).to_contain_text("Someone has changed “Every” meanwhile")
    expect(page.locator("[name=every]")).to_have_value("2d")

    page.goto("/models/main/")
    page.locator("#window").fill("256")
    press(page, "Save")
    expect(refusal).to_contain_text(re.compile("^Context window: .* fleet needs more than"))

    page.goto("/admin/sessions_app/token/add/")
    page.get_by_label("Name").fill("bot")
    page.get_by_label("Agent").fill("flet")
    page.get_by_label("Scopes").fill("agent:flet")
    press(page, "Add, and show it once")
    for field in (".field-agent", ".field-scopes"):
        expect(page.locator(field)).to_contain_text("There is no agent flet. Did you mean fleet?")
    expect(page.get_by_label("Name")).to_have_value("bot")

    page.goto("/admin/memory_app/memory/add/")
    page.locator("[name=text]").fill("The freeze starts at 9.")
    page.get_by_label("Scope").fill("agent:flet")
    page.get_by_label("Scope").press("Enter")
    expect(page.get_by_text("There is no agent flet. Did you mean fleet?")).to_be_visible()
    expect(page.locator("[name=text]")).to_have_value("The freeze starts at 9.")


def test_a_test_of_one_model_does_not_vouch_for_another(page, console, model):
    model.respond = lambda asked: (
        say("Sleet.") if said(asked, "tool") else call("get_weather", city="Oslo")
    )
    model.window = 4096
    model.documents = {
        "/v1/models": {"data": [{"id": "small"}, {"id": "large"}]},
        "/api/ps": {"models": [{"name": "small", "context_length": 4096}]},
    }
    page.goto(console.link)
    page.goto("/models/new?preset=ollama")
    page.locator("[name=base_url]").fill(f"{model.url}/v1")
    press(page, "List models")
    page.locator("select#model").select_option("small")
    press(page, "Test")
    expect(page.locator("#checkup")).to_contain_text("Passed")
    expect(page.locator("#window")).to_have_value("4096")

    page.locator("#model").select_option("large")
    expect(page.locator("#checkup")).not_to_contain_text("Passed")
    expect(page.locator("#window")).to_have_value("")
    press(page, "Save and continue")
    expect(page.locator("form .refusal")).to_contain_text("Press Test")

    # The same, when the choice changes while the test is under way.
    page.locator("#model").select_option("small")
    waiting = []
    page.route("**/models/new*", lambda route: waiting.append(route))
    with page.expect_request("**/models/new*"):
        press(page, "Test")
    expect(page.get_by_role("button", name="Save and continue")).to_be_disabled()
    page.locator("#model").select_option("large")
    eventually(lambda: page.title() and waiting)[0].continue_()
    expect(page.locator("#checkup")).to_contain_text("edited while this was being tried")
    expect(page.locator("#window")).to_have_value("")


def test_going_back_says_beforehand_exactly_what_will_change(page, console, model, tools):
    console.apply(fleet(model, tools))
    notified = 'notify_env = "FLEET_NOTIFY"'
    console.apply(fleet(model, tools, token="second-token-93d7e1b5", extra=notified))
    page.goto(console.link)
    page.goto("/agents/fleet/history/")

    page.locator("#version-1").get_by_role("link", name="Go back to this").click()
    expect(page.locator("#changes p")).to_have_text(
        ['“Notifications” went from "FLEET_NOTIFY" to nothing.']
    )
    expect(page.locator("main")).to_contain_text(
        "Bearer token of the tool refund was replaced since"
    )
    expect(page.locator("main")).to_contain_text(
        "History cannot undo this. This removes notifications"
    )
    press(page, "Go back")
    expect(page.get_by_text("Saved as version 3.")).to_be_visible()

    page.locator("#version-2").get_by_role("link", name="Go back to this").click()
    expect(page.locator("main")).to_contain_text("Only harness apply can bring back notifications")
    expect(page.get_by_role("button", name="Go back")).to_have_count(0)


def test_with_the_secret_key_lost_home_leads_to_what_must_be_entered(page, console, model, tools):
    console.apply(fleet(model, tools))
    console.kill()
    (console.home / "secret_key").unlink()
    console.start()
    page.goto(console.link)

    lost = page.locator("#lost-secrets")
    expect(lost).to_contain_text("Agent fleet: Bearer token of the tool refund")
    lost.get_by_role("link", name="Enter it").click()
    page.get_by_placeholder("Lost: enter it again").fill("second-token-93d7e1b5")
    press(page, "Save")
    expect(page.get_by_text("Saved as version 2.")).to_be_visible()
    page.get_by_role("link", name="Harness Console, home").click()
    expect(page.get_by_role("heading", name="fleet")).to_be_visible()
    expect(lost).to_have_count(0)
