"""Every page and dialog, light on a desk and dark on a phone."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.browser.tour import REFUSED, furnish, walk

LOOKS = (("light", 1280), ("dark", 375))


def faults_of(page, theme, width):
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    for violation in Axe().run(page).response["violations"]:
        if violation["impact"] in ("serious", "critical"):
            yield from (f"{violation['id']}: {node['html']}" for node in violation["nodes"])
    # The thread and the dialog scroll by themselves, so the page would not show that they spill.
    spills = "boxes => boxes.some((box) => box.scrollWidth > box.clientWidth)"
    if page.locator("html, #scroller, dialog[open]").evaluate_all(spills):
        yield "It is wider than the screen."


@pytest.mark.slow
def test_no_page_has_a_serious_axe_finding_a_console_error_or_sideways_overflow(
    page, console, model, tools
):
    faults, seen = [], []

    def note_error(said):
        # The browser reports the status of an error page itself.
        if said.type == "error" and not said.location["url"].endswith(REFUSED):
            faults.append((page.url, said.text))

    page.on("console", note_error)
    page.goto(console.link)
    faults += [("first visit", look, fault) for look in LOOKS for fault in faults_of(page, *look)]

    furnish(console, model, tools)
    for name in walk(page, console):
        seen.append(name)
        faults += [(name, look, fault) for look in LOOKS for fault in faults_of(page, *look)]

    assert not faults, "\n".join(map(str, faults))
    assert {"/inbox/", "/sessions/fleet/", "/redactions/1/", "/admin/", "/sign-in/"} <= set(seen)
