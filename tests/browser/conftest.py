"""A real browser, signed in to a real console."""

import shutil
from contextlib import contextmanager

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.console import Console
from tests.support.memories import is_extraction

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
KEEP_THE_SOCKET = """
    const Real = WebSocket;
    window.WebSocket = class extends Real {
        constructor(url) { super(url); window.socket = this; }
    };
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def chromium(needs):
    return needs(shutil.which("chromium"), "chromium on PATH")


@contextmanager
def browsing(chromium, console):
    """Playwright's event loop would stop Django's ORM in later tests, so it ends with each one."""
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


@pytest.fixture
def page(chromium, console):
    """Not signed in, on a console of its own."""
    console.start()
    with browsing(chromium, console) as page:
        yield page


@pytest.fixture(scope="session")
def shared(chromium, tmp_path_factory):
    """One console for every test that can keep to its own sessions."""
    with Console(tmp_path_factory.mktemp("shared") / "home") as console:
        console.start()
        console.cookies = dict(httpx2.get(console.link, trust_env=False).cookies)
        yield console


@pytest.fixture
def owner(chromium, shared, model):
    """A page that is signed in to the shared console."""
    model.is_unscripted = is_extraction  # Earlier tests' agents ask this test's model, too.
    with browsing(chromium, shared) as page:
        cookies = shared.cookies.items()
        page.context.add_cookies([{"name": n, "value": v, "url": shared.url} for n, v in cookies])
        yield page
