"""A team sets up an on-call agent and answers its page, with no command after `harness up`."""

import re

import httpx2
from playwright.sync_api import expect

from tests.support.agents import said
from tests.support.console import eventually
from tests.support.mail_server import MailServer
from tests.support.model_server import call, say
from tests.support.webhooks import alertmanager

PASSWORD = "kettle on the third floor"
PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "has_touch": True}


def respond(request):
    """A script that stands in for a model. It restarts the service that the alert names."""
    if said(request, "tool"):
        return say("Restarted it.")
    return call("restart", id=re.search(r'"alertname":"(\w+)Down"', "".join(said(request)))[1])


def test_a_teammate_approves_one_of_two_incidents_from_a_notification(page, console, model, tools):
    model.respond = respond
    browser = page.context.browser
    page.goto(console.link)
    with MailServer() as mail:
        create_the_agent(page, model)
        invitation = invite_a_teammate(page)
        set_a_password(browser.new_page(), invitation)
        add_a_channel(page, mail)
        add_a_tool(page, tools)
        address, secret = add_a_webhook(page)

        for name in ("TillDown", "StockDown"):
            headers = {"Authorization": f"Bearer {secret}"}
            sent = httpx2.post(address, json=alertmanager(name), headers=headers, trust_env=False)
            assert sent.status_code == 202
        expect(page.locator("#deliveries .chip")).to_have_text(["Taken", "Taken"])
        page.goto("/agents/oncall/")
        follow(page, "a session for each incident")
        expect(page.locator("#conversations .chip", has_text="Needs a person")).to_have_count(2)

        approve_on_a_phone(browser.new_page(**PHONE), link_in(mail, about='{"id":"Till"}'))

    assert [request.target for request in tools.hits("/restart")] == ["/restart/Till"]
    expect(page.get_by_role("link", name="TillDown")).to_contain_text("Restarted it.")
    expect(page.get_by_role("link", name="StockDown")).to_contain_text("Needs a person")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def field(page, label):
    return page.get_by_label(re.compile(rf"^\s*{label}"))


def open_from_the_menu(page, name):
    page.locator("[popovertarget=account]").click()
    page.locator("#account").get_by_role("link", name=name).click()


def create_the_agent(page, model):
    follow(page, "Ollama")
    field(page, "Address").fill(f"{model.url}/v1")
    page.locator("#model").fill("scripted")
    field(page, "Context window").fill("32000")
    press(page, "Save and continue")
    expect(page.get_by_role("heading", name="A new agent")).to_be_visible()
    field(page, "Name").fill("oncall")
    field(page, "Instructions").fill("Restart whatever is down.")
    field(page, "Remember").uncheck()
    press(page, "Create and chat")
    expect(page.locator("#composer")).to_be_visible()


def invite_a_teammate(page):
    open_from_the_menu(page, "People and tokens")
    follow(page, re.compile("^Add"))
    page.locator("[name=name]").fill("night-shift")
    field(page, "Role").select_option("operator")
    press(page, "Add, and show their link")
    return page.locator("#secret").inner_text()


def set_a_password(laptop, invitation):
    laptop.goto(invitation)
    follow(laptop, "Set a password")
    field(laptop, "New password").fill(PASSWORD)
    field(laptop, "Repeat it").fill(PASSWORD)
    press(laptop, "Save password")
    expect(laptop.locator("#browsers")).to_be_visible()
    laptop.close()


def add_a_channel(page, mail):
    open_from_the_menu(page, "Channels")
    follow(page, "E-mail")
    field(page, "To").fill("night-shift@example.com")
    field(page, "From").fill("console@example.com")
    field(page, "SMTP server").fill(mail.address)
    field(page, "Encryption").select_option("None")
    press(page, "Save")
    press(page, "Send a test to email")
    expect(page.locator(".delivery")).to_contain_text("Delivered")


def add_a_tool(page, tools):
    page.goto("/agents/oncall/")
    follow(page, "Add a tool")
    field(page, "Name").fill("restart")
    field(page, "Method").select_option("POST")
    field(page, "Address").fill(f"{tools.url}/restart/{{id}}")
    field(page, "Effect").select_option("destructive")
    press(page, "Save")


def add_a_webhook(page):
    follow(page, "Add a webhook")
    follow(page, "Alertmanager")
    expect(field(page, "Session ")).to_have_value("payload.groupKey")
    press(page, "Save")
    return (page.locator(f"#code-{key}").inner_text() for key in ("address", "secret"))


def link_in(mail, about):
    [text] = eventually(lambda: [t for each in mail.received if about in (t := each.get_content())])
    return text.splitlines()[-1]


def approve_on_a_phone(phone, link):
    phone.goto(link)
    field(phone, "Name").fill("night-shift")
    field(phone, "Password").fill(PASSWORD)
    press(phone, "Sign in")
    expect(phone.get_by_role("button", name="Approve", exact=True)).to_be_in_viewport()
    press(phone, "Approve")
    expect(phone.locator("#thread")).to_contain_text("Approved by night-shift")
    expect(phone.locator("#thread")).to_contain_text("Restarted it.")
