"""Passwords, passkeys and single sign-on, in a browser."""

import re

from playwright.sync_api import expect

from tests.support.openid import serving_openid

PASSWORD = "kettle on the third floor"
AUTHENTICATOR = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_out(page):
    page.locator("[popovertarget=account]").click()
    press(page, "Sign out")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_each_way_in_returns_to_the_place_that_was_asked_for(page, console):
    url = console.url.replace("127.0.0.1", "localhost")  # A passkey needs a name.
    place = f"{url}/inbox/#approval-7"
    page.route(re.compile(r"^(?!http://localhost:)"), lambda route: route.abort())
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})

    page.goto(console.link.replace(console.url, url))
    page.get_by_role("link", name="Set a password").click()
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("Repeat it").fill(PASSWORD)
    press(page, "Save password")
    page.get_by_label("Its name").fill("Laptop")
    press(page, "Add a passkey")
    expect(page.get_by_role("status")).to_have_text("The passkey is added.")
    press(page, "Add a passkey")
    expect(page.locator(".refusal")).to_contain_text("already")

    sign_out(page)
    page.goto(place)
    press(page, "Use a passkey")
    expect(page).to_have_url(place)

    page.goto(f"{url}/account/")
    expect(page.locator("#browsers")).to_contain_text("by passkey")
    press(page, "Remove")
    expect(page.get_by_role("status")).to_contain_text("no longer")
    sign_out(page)
    page.goto(place)
    press(page, "Use a passkey")
    expect(page.locator(".note")).to_contain_text("not known here")

    page.get_by_label("Name").fill("owner")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    expect(page).to_have_url(place)

    with serving_openid() as provider:
        provider.knows("s1", email="night@example.com", email_verified=True)
        page.goto(f"{url}/single-sign-on/")
        client = provider.register(page.locator("#callback").inner_text())
        for name, value in (client | {"operators": "@example.com", "label": "Company"}).items():
            page.locator(f"[name={name}]").fill(value)
        press(page, "Save")
        expect(page.get_by_role("status")).to_contain_text("Saved")

        sign_out(page)
        page.goto(place)
        page.get_by_role("link", name="Sign in with Company").click()
        page.get_by_placeholder("sub").fill("s1")
        press(page, "Authorize")
        expect(page).to_have_url(place)
        expect(page.locator("#account")).to_contain_text("night@example.com (operator)")
