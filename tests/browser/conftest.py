"""A real browser, signed in to a real console."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
expect.set_options(timeout=30_000)


@pytest.fixture
def page(needs, console):
    """Playwright's event loop would stop Django's ORM in later tests, so it ends with each one."""
    chromium = needs(shutil.which("chromium"), "chromium on PATH")
    console.start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(base_url=console.url, timezone_id="Asia/Tokyo")
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
        browser.close()
    assert faults == []
    assert "Traceback" not in console.errors
