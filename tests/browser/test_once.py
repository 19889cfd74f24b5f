"""Double clicks, slow links, lost answers and reloads: an action happens once, as it was typed."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.console import eventually
from tests.support.model_server import call, calls, say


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

    # A dialog's draft is kept too, and its form leads back when opened as a page.
    owner.locator("#state-panel").get_by_role("button", name="Edit").click()
    owner.get_by_role("textbox", name="Working state").fill('{"plan": "wait"}')
    owner.goto("/sessions/once/state")
    owner.get_by_role("button", name="Save").click()
    expect(owner.locator("#state-panel")).to_contain_text('"plan": "wait"')

    # On a slow link, someone presses again.
    owner.goto("/sessions/once/events/1/")
    held = hold_answers(owner, "**/fork")
    owner.get_by_role("button", name="Fork").dblclick()
    until(owner, lambda: held)
    owner.get_by_role("button", name="Fork").click()
    held[0]()
    expect(owner.locator("#status")).to_contain_text("A fork of once")
    assert len(posts) == 3

    # A form that htmx does not send, and the browser's own "send again".
    owner.goto("/admin/sessions_app/token/add/")
    owner.get_by_label("Name").fill("minted-once")
    owner.get_by_label("Role").select_option("viewer")
    owner.locator("main form button").first.dblclick()
    expect(owner.locator("#secret")).to_be_visible()
    assert len(posts) == 4
    owner.reload()
    expect(owner.locator("main")).to_contain_text("did not do it again")


@pytest.mark.slow
def test_a_decision_applies_to_what_was_seen_and_typed(owner, shared, model, tools):
    def ask(*replies):
        model.script(*replies)
        run = shared.post("/agents/seen/runs")
        expect(owner.locator("#deny-and-send")).to_be_visible()
        return run

    def waiting():
        return shared.get("/approvals", status="pending", agent="seen")["approvals"]

    fleet = tools.fleet.replace("agents.fleet", "agents.seen")
    shared.apply(agent_file(model, "memory = false" + fleet, name="seen"))
    owner.set_viewport_size({"width": 375, "height": 667})
    owner.goto("/sessions/seen/")
    run = ask(calls(call("delete_volume", id="v-all"), text="These are idle. " * 40))
    owner.reload()
    card = owner.locator("#thread .request:not(.closed)")
    for part in (".request-title", ".arguments", ".choices"):
        expect(card.locator(part)).to_be_in_viewport(ratio=1)

    # The edit outlasts folding and a reload. The session is paused meanwhile.
    card.get_by_text("Edit the arguments").click()
    card.get_by_label("Arguments").fill('{"id": "v-1"}')
    owner.reload()
    card.get_by_text("Edit the arguments").click()
    expect(card.get_by_label("Arguments")).to_be_hidden()
    shared.post("/sessions/seen/pause")
    card.get_by_role("button", name="Approve").click()
    expect(owner.locator("#toast")).to_contain_text("the session seen is paused")
    owner.get_by_role("button", name="Resume this session").click()
    shared.finished(run)
    assert [request.target for request in tools.received] == ["/volumes/v-1"]

    # Someone approves while "Deny and send" is on its way, and the button leaves the page.
    owner.set_viewport_size({"width": 1280, "height": 800})
    run = ask(call("delete_volume", id="v-2"))
    box, sent = owner.get_by_role("textbox", name="Feedback"), []
    box.fill("Keep that one.")
    owner.route("**/deny-and-send", lambda route: sent.append(route), times=1)
    owner.locator("#deny-and-send").click()
    until(owner, lambda: sent)
    shared.post(f"/approvals/{waiting()[0]['id']}", {"decision": "approve"})
    expect(owner.locator("#deny-and-send")).to_have_count(0)
    sent[0].continue_()
    expect(owner.locator("#composer .refusal")).to_contain_text("has approved delete_volume")
    expect(owner.locator("#composer .refusal")).to_contain_text("too late")
    expect(box).to_have_value("Keep that one.")
    shared.finished(run)

    # This time it works, and the socket tells of that before the answer comes.
    ask(call("delete_volume", id="v-3"), say("I will keep it."))
    held = hold_answers(owner, "**/deny-and-send")
    owner.locator("#deny-and-send").click()
    until(owner, lambda: held)
    expect(owner.locator("#deny-and-send")).to_have_count(0)
    box.press("Enter")
    held[0]()
    expect(box).to_have_value("")

    owner.get_by_role("link", name="seen in step").click()
    expect(owner.locator("#seen").get_by_text("Keep that one.")).to_be_in_viewport()
    expect(owner.locator("#reply").get_by_text("I will keep it.")).to_be_in_viewport()
    expect(owner.locator(".entry[aria-current]")).to_contain_text("Keep that one.")
    assert [each["event_type"] for each in shared.events("seen")].count("FEEDBACK") == 1

    # A fork of a paused agent runs alone.
    shared.post("/agents/seen/pause")
    owner.goto("/sessions/seen/events/1/")
    owner.get_by_role("button", name="Fork").click()
    owner.get_by_role("button", name="Resume this fork").click()
    model.script(calls(call("raise_alert", text="Only a trial.")), say("The fork is done."))
    owner.get_by_role("button", name="Run now").click()
    expect(owner.locator("#thread")).to_contain_text("The fork is done.")
    assert shared.get("/agents/seen")["paused"]
    short_id = owner.locator(".run-name .mono").inner_text()
    owner.goto("/trace/")
    owner.get_by_label("Run id").fill(short_id)
    owner.keyboard.press("Enter")
    expect(owner.locator("main")).to_contain_text("The fork is done.")
    owner.goto("/inbox/")
    alert = owner.locator(".item", has_text="Only a trial.")
    expect(alert.locator(".chip")).to_have_text("Fork")
    alert.get_by_role("button", name="Acknowledge").click()
    expect(alert).to_have_count(0)


@pytest.mark.slow
def test_a_late_resume_leaves_a_newer_pause(owner, shared, model):
    shared.apply(agent_file(model, "memory = false", name="late"))
    shared.post("/agents/late/pause")
    owner.goto("/sessions/late/")
    resume, sent = owner.get_by_role("button", name="Resume the agent"), []
    owner.route("**/resume", lambda route: sent.append(route), times=1)
    resume.click()
    until(owner, lambda: sent)

    shared.post("/agents/late/resume")
    shared.post("/agents/late/pause")
    sent[0].continue_()
    expect(owner.locator("#toast")).to_contain_text("paused again")
    assert shared.get("/agents/late")["paused"]

    # The live page has caught up, so the same button now works.
    expect(resume).to_have_attribute("value", str(shared.get("/sessions/late")["last_seq"]))
    resume.click()
    expect(owner.locator("#pause")).to_be_visible()
    assert not shared.get("/agents/late")["paused"]
