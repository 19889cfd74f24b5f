from playwright.sync_api import expect

from tests.agents_app.test_openapi import DOCUMENT
from tests.browser.test_every_page import LOOKS, faults_of
from tests.support.agents import agent_file
from tests.support.oauth_mcp import guarded_server


def test_tools_come_from_a_server_with_oauth_and_from_a_document(page, console, model, tmp_path):
    console.apply(agent_file(model))
    page.goto(console.link)
    page.goto("/agents/fleet/")

    with guarded_server() as server:
        page.get_by_role("link", name="Add an MCP server").click()
        page.get_by_label("Address").fill(server.url)
        page.locator("[name=name]").fill("desk")
        page.get_by_label("Sign in with OAuth").check()
        page.get_by_role("button", name="Add it").click()
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="Continue at").click()
        page.get_by_role("checkbox", name="count").check()
        page.get_by_label("Effect of count").select_option("read")
        assert [fault for look in LOOKS for fault in faults_of(page, *look)] == []
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#tools")).to_contain_text("desk__count read")

    (file := tmp_path / "shop.yaml").write_text(DOCUMENT)
    scripts = []
    page.route("**/posts.js*", lambda route: scripts.append(route), times=1)
    page.get_by_role("link", name="Import an API").click()
    expect(page.get_by_role("button", name="List its")).to_have_css("pointer-events", "none")
    while not scripts:
        page.wait_for_timeout(20)
    scripts[0].continue_()
    page.get_by_label("Or its file").set_input_files(file)
    page.get_by_label("The API’s address").fill("https://shop.example")
    page.get_by_role("button", name="List its operations").click()
    page.get_by_role("checkbox", name="orders_get").check()
    page.get_by_role("button", name="Add the ticked ones").click()
    expect(page.locator("#tools")).to_contain_text("orders_get read")
