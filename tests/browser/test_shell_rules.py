"""Overseeing a coding agent from a phone."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.model_server import call


@pytest.mark.slow
def test_on_a_phone_a_command_is_read_and_its_rule_narrowed(owner, shared, model, tools):
    bash = f'[[agents.builder.tools]]\nname = "Bash"\nurl = "{tools.url}/bash"\n'
    shared.apply(agent_file(model, bash, name="builder"))
    owner.set_viewport_size({"width": 375, "height": 700})
    owner.goto("/agents/builder/")
    owner.get_by_role("button", name="Add the starter rules").click()
    expect(owner.locator("#rules .setting")).to_have_count(7)
    owner.get_by_text("A recursive delete").click()
    with owner.expect_response("**/agents/builder/"):  # The page refreshes itself.
        pass
    expect(owner.locator("#rules .condition").first).to_be_visible()
    assert owner.evaluate("document.documentElement.scrollWidth") == 375

    line = f"rm -rf build && make {'x' * 100}"
    model.script(call("Bash", command=line))
    shared.post("/agents/builder/runs")
    owner.goto("/sessions/builder/")
    expect(owner.locator(".request .command")).to_have_text(line)
    assert owner.evaluate("document.documentElement.scrollWidth") == 375

    owner.get_by_role("link", name="Stop asking").click()
    expect(owner.locator("#backtest")).to_contain_text("would run without asking")
    assert owner.evaluate("document.documentElement.scrollWidth") == 375
    # On a slow link the page shows before its scripts come, and a press then would be lost.
    scripts, deny = [], owner.get_by_role("button", name="Deny", exact=True)
    owner.route("**/posts.js*", lambda route: scripts.append(route), times=1)
    owner.get_by_role("button", name="Save").click()
    expect(deny).to_have_css("pointer-events", "none")
    while not scripts:
        owner.wait_for_timeout(20)
    scripts[0].continue_()
    deny.click()
    expect(owner.locator(".request")).to_contain_text("Denied by owner")
    assert not tools.hits("/bash")
