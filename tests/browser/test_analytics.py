"""The home page and analytics follow an agent, against the real server and worker."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.model_server import say


@pytest.mark.slow
def test_figures_arrive_without_disturbing_the_reader_and_lead_to_events(page, console, model):
    console.apply(agent_file(model, "memory = false"))
    token = console.run("token", "create", "script", "--role", "operator").stdout.strip()

    def run_spending(tokens):
        model.script(say("Done.", usage=(tokens - 10, 10)))
        headers = {"authorization": f"Bearer {token}"}
        assert page.request.post("/api/v1/agents/fleet/runs", data={}, headers=headers).ok

    page.goto(console.link)
    box = page.get_by_label("Filter sessions")
    box.fill("half a na")
    run_spending(1_200)
    spent = page.get_by_role("link", name="1,200 tokens, no budget")
    expect(spent).to_be_visible()
    expect(box).to_have_value("half a na")
    expect(box).to_be_focused()

    spent.click()
    expect(page.get_by_text("in Asia/Tokyo time")).to_be_visible()
    chart = page.locator("#chart-tokens")
    chart.locator("summary").press("Enter")
    run_spending(1_300)
    expect(chart.get_by_role("link", name="Steps 2,500")).to_be_visible()
    expect(chart.get_by_role("table")).to_be_visible()
    expect(chart.locator("summary")).to_be_focused()

    chart.locator(".reach").last.click()
    expect(page).to_have_url(re.compile("/search/"))
    expect(page.locator('main a[href*="/sessions/fleet/"]').first).to_be_visible()
