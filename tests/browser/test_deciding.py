"""Answering an agent from a phone, and reading one that has little to say."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file, said
from tests.support.console import eventually
from tests.support.model_server import call, calls

SHOWN = """[...document.querySelectorAll('#thread > :not([hidden])')]
    .map((piece) => [piece.id, piece.textContent])"""


@pytest.mark.slow
def test_on_a_phone_nothing_typed_is_lost_while_others_decide(owner, shared, model, tools):
    shared.apply(agent_file(model, tools.fleet))
    model.script(calls(*(call("delete_volume", id=f"v-{n}") for n in range(1, 7))))
    shared.post("/agents/fleet/runs")
    owner.set_viewport_size({"width": 375, "height": 700})
    owner.goto("/inbox/")
    expect(owner.locator("#needs .count")).to_contain_text("6")
    ids = [each["id"] for each in shared.get("/approvals", status="pending")["approvals"]]
    first, second, third = (owner.locator(f"#request-{each}") for each in ids[:3])
    assert owner.evaluate("document.documentElement.scrollWidth") == 375

    # A refused edit, its error and the cursor all outlast the loss of the card above.
    first.get_by_label("Note").fill("Too late")
    second.get_by_text("Edit the arguments").click()
    editor = second.get_by_label("Arguments")
    editor.fill('{"id": "v-9"')
    expect(second.get_by_role("button", name="Approve", exact=True)).to_be_hidden()
    second.get_by_role("button", name="Approve as edited").click()
    expect(second).to_contain_text("This is not JSON")
    owner.get_by_role("button", name="Decide all").click()
    expect(owner.locator("#dialog .note:visible")).to_contain_text("without your edit")
    owner.keyboard.press("Escape")
    editor.focus()
    shared.post(f"/approvals/{ids[0]}", {"decision": "deny"})
    expect(first).to_contain_text("Denied by token:test")
    expect(first.get_by_label("Note")).to_have_value("Too late")
    expect(second.locator(".refusal")).to_be_visible()
    expect(editor).to_be_focused()
    owner.keyboard.press("End")
    owner.keyboard.type("}")
    second.get_by_role("button", name="Approve as edited").click()
    expect(second).to_contain_text("Approved by owner")
    expect(second.locator("form")).to_have_count(0)
    first.get_by_role("button", name="Discard").click()
    expect(first.locator("form")).to_have_count(0)

    third.get_by_role("link", name="fleet").click()
    card = owner.locator("#thread [aria-current]")
    card.get_by_label("Note").fill("Not this one")
    shared.post(f"/approvals/{ids[3]}", {"decision": "deny"})
    expect(owner.locator("#waiting")).to_contain_text("3 requests wait")
    card.get_by_role("button", name="Deny").click()
    expect(card.locator(".typed")).to_have_text("Not this one")
    expect(card.locator("form")).to_have_count(0)

    box = owner.get_by_role("textbox", name="Feedback")
    box.fill("Keep the rest.")
    owner.get_by_role("button", name="Decide all").click()
    expect(owner.get_by_role("button", name="Approve all 2")).to_be_visible()
    owner.keyboard.press("Escape")
    owner.get_by_role("button", name="Deny and send").click()
    expect(box).to_have_value("")
    expect(owner.locator("#thread")).to_contain_text("Nothing to do.")
    assert [request.target for request in tools.received] == ["/volumes/v-9"]
    assert "Keep the rest." in " ".join(said(model.requests[1], "user"))


@pytest.mark.slow
def test_quiet_runs_fold_alike_live_and_reloaded_and_a_link_opens_them(owner, shared, model):
    shared.apply(agent_file(model, 'every = "1s"\nmemory = false', name="idler"))
    owner.goto("/sessions/idler/")
    fold = owner.locator("#thread .quiet-runs")
    expect(fold).to_contain_text("quiet runs")
    shared.post("/agents/idler/pause")
    expect(owner.locator("#thread")).to_contain_text("gent paused")
    eventually(lambda: _has_caught_up(owner, shared))
    expect(owner.locator(".run:visible")).to_have_count(1)

    live = owner.evaluate(SHOWN)
    owner.reload()
    assert owner.evaluate(SHOWN) == live
    runs = owner.locator(".run").count()
    fold.click()
    expect(owner.locator(".run:visible")).to_have_count(runs)

    reply = next(e for e in shared.events("idler") if e["event_type"] == "ASSISTANT_MSG")
    owner.goto(f"/sessions/idler/?at={reply['seq']}")
    expect(owner.locator(f"#event-{reply['seq']}")).to_be_in_viewport()
    expect(fold).to_have_attribute("aria-expanded", "true")


def _has_caught_up(page, console):
    """A step that was under way at the pause still gets its reply."""
    cursor = page.locator("#thread").get_attribute("data-cursor")
    is_idle = all(run["status"] != "running" for run in console.get("/runs", agent="idler")["runs"])
    return is_idle and int(cursor) == console.events("idler")[-1]["seq"]
