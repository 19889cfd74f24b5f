"""Prices are typed on a page that refreshes itself."""

from playwright.sync_api import expect

from tests.support.agents import agent_file


def test_prices_and_their_refusal_outlast_a_refresh_of_the_agents_page(page, console, model):
    console.apply(agent_file(model, "budget.cost_per_day = 5"))
    page.goto(console.link)
    page.goto("/agents/fleet/")
    page.get_by_label("Input price").fill("3")
    page.get_by_role("button", name="Save prices").click()
    expect(page.get_by_text("Give both")).to_be_visible()
    for _ in range(2):
        with page.expect_response("**/agents/fleet/"):
            page.evaluate("htmx.trigger('#profile', 'refresh')")

    expect(page.get_by_text("Give both")).to_be_visible()
    page.get_by_label("Output price").fill("15")
    page.get_by_role("button", name="Save prices").click()
    expect(page.get_by_text("cannot hold")).to_have_count(0)
