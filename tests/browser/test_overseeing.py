"""An operator's path through the product, against the real server and worker."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file, said_undated
from tests.support.model_server import call, say

ROWS = "[...document.querySelectorAll('#thread > *')].map((row) => [row.id, row.textContent])"


@pytest.mark.slow
def test_an_operator_signs_in_watches_corrects_and_outlasts_a_restart(page, console, model):
    page.goto("/")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(console.link)
    expect(page.get_by_text("Run your first agent")).to_be_visible()
    console.apply(agent_file(model))
    page.get_by_role("link", name="Watch").click()
    expect(page.locator("#connection")).to_have_text("Live")

    # The model stops in mid-sentence, and is corrected meanwhile.
    carry_on = threading.Event()
    slowly = say("I am about to launch nine instances, which should be plenty for today.")
    model.script(
        call("update_state", changes={"plan": "launch"}),
        slowly.pausing(lambda chunks: chunks == 4 and carry_on.wait(60)),
        say("Holding at six."),
    )
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#provisional")).to_contain_text("I am about to launch")
    expect(page.locator("#state-panel")).to_contain_text('"plan": "launch"')

    box = page.get_by_role("textbox", name="Feedback")
    box.fill("never run more than 6 instances")
    page.get_by_label("Standing order").check()
    box.press("Enter")
    expect(page.get_by_text("queued")).to_be_visible()
    expect(box).to_have_value("")
    box.fill("half a thought")
    page.locator("summary", has_text="update_state").first.click()
    carry_on.set()

    expect(page.get_by_text("seen in step 3")).to_be_visible()
    expect(page.locator(".run")).to_contain_text("Done")
    expect(page.locator("#provisional")).to_be_hidden()
    expect(page.locator("#orders-panel")).to_contain_text("never run more than 6")
    expect(page.locator("#thread details[open]")).to_have_count(1)
    expect(box).to_have_value("half a thought")
    assert said_undated(model.requests[2], "user")[-1].endswith("never run more than 6 instances")

    console.kill()
    expect(page.locator("#connection")).to_contain_text("Connection lost")
    box.press("Enter")
    expect(page.locator("#composer .refusal")).to_contain_text("cannot be reached")
    console.start()
    console.finished(console.post("/agents/fleet/runs", {"input": "Still there?"}))
    expect(page.locator(".run .done")).to_have_count(2)
    expect(box).to_have_value("half a thought")
    live = page.evaluate(ROWS)
    page.reload()
    assert page.evaluate(ROWS) == live

    box.fill("word " * 5_000)
    page.get_by_label("Standing order").check()
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#composer .refusal")).to_contain_text("budget")
    expect(box).to_have_value("word " * 5_000)

    page.get_by_text("seen in step 3").click()
    expect(page.get_by_text("Verified.")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("heading", name="Request for step 2")).to_be_visible()

    page.set_viewport_size({"width": 375, "height": 700})
    for path in (page.url, "/", "/sessions/fleet/"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_role("button", name="Panels").click()
    page.get_by_role("button", name="Retire").click()
    expect(page.locator("#orders-panel")).to_contain_text("None.")

    page.keyboard.press("Escape")
    page.locator("#event-1 .more").click()
    page.get_by_role("button", name="Fork").click()
    expect(page.get_by_text("A fork of")).to_be_visible()
