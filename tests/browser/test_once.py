"""Double clicks, slow links, lost answers and reloads: an action happens once, as it was typed."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.console import eventually


def hold_answers(page, pattern):
    """Let each matching post reach the console, and return functions that deliver its answer."""
    held = []

    def hold(route):
        answer = route.fetch(max_redirects=0)
        held.append(lambda: route.fulfill(response=answer))

    page.route(pattern, hold)
    return held


def until(page, condition):
    """Playwright runs its route handlers only while it is being called."""
    return eventually(lambda: page.evaluate("true") and condition())


def second_click(page, place):
    page.mouse.move(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


@pytest.mark.slow
def test_an_action_happens_once_and_a_draft_is_kept_until_it_is_sent(owner, shared, model):
    shared.apply(agent_file(model, "memory = false", name="once"))
    posts = []
    owner.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url))
    owner.goto("/sessions/once/")
    expect(owner.locator("#connection")).to_have_text("Live")

    # The second half of a double click lands on Resume.
    place = owner.locator("#pause").bounding_box()
    owner.locator("#pause").click()
    expect(owner.get_by_role("button", name="Resume")).to_be_visible()
    second_click(owner, place)

    box, standing = owner.get_by_role("textbox", name="Feedback"), owner.get_by_label("Standing")
    box.fill("Never on Fridays.")
    standing.check()
    owner.get_by_label("Scope").select_option("agent")
    owner.get_by_label("Expiry").select_option("1h")
    assert len(posts) == 1
    owner.reload()
    expect(box).to_have_value("Never on Fridays.")
    expect(owner.get_by_label("Scope")).to_have_value("agent")

    # The console takes the order, but its answer is lost.
    owner.route("**/say", lambda route: (route.fetch(), route.abort()), times=1)
    box.press("Enter")
    expect(owner.locator("#composer .refusal")).to_contain_text("cannot be reached")
    owner.reload()
    box.press("Enter")
    expect(owner.locator("#toast")).to_contain_text("did not do it again")
    expect(box).to_have_value("")
    expect(owner.locator("#orders-panel .order")).to_have_count(1)
    expect(owner.locator("#orders-panel .order")).to_contain_text("all sessions")

    # The next order starts from the defaults.
    expect(standing).not_to_be_checked()
    standing.check()
    expect(owner.get_by_label("Scope")).to_have_value("session")
    expect(owner.get_by_label("Expiry")).to_have_value("")

    posts.clear()
    owner.get_by_role("button", name="Retire").dblclick()
    expect(owner.locator("#orders-panel .order")).to_have_count(0)
    assert len(posts) == 1

    # On a slow link, someone presses again.
    owner.goto("/sessions/once/events/1/")
    held = hold_answers(owner, "**/fork")
    owner.get_by_role("button", name="Fork").dblclick()
    until(owner, lambda: held)
    owner.get_by_role("button", name="Fork").click()
    held[0]()
    expect(owner.locator("#status")).to_contain_text("A fork of once")
    assert len(posts) == 2

    # A form that htmx does not send, and the browser's own "send again".
    owner.goto("/admin/sessions_app/token/add/")
    owner.get_by_label("Name").fill("minted-once")
    owner.get_by_label("Role").select_option("viewer")
    owner.locator("main form button").first.dblclick()
    expect(owner.locator("#secret")).to_be_visible()
    assert len(posts) == 3
    owner.reload()
    expect(owner.locator("main")).to_contain_text("did not do it again")
