from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.model_server import call, say
from tests.support.transfers import assistant, lines, troubled, user


def test_from_home_to_the_cause_and_on_to_the_next(page, console, tmp_path):
    worst = [*troubled("Where is my refund?"), user("That is wrong."), assistant("Sorry.")]
    calm = [user("Good morning"), assistant("Hello")]
    file = tmp_path / "support.jsonl"
    file.write_text(lines(*({"messages": each} for each in (calm, troubled(), worst))))
    page.goto(console.link)

    page.get_by_role("link", name="Sessions", exact=True).first.click()
    console.run("import", file)
    expect(page.locator("tbody .session")).to_contain_text(
        ["Where is my refund?", "Where is my parcel?", "Good morning"]
    )
    page.get_by_role("link", name="Where is my refund?").click()
    cause = page.locator("#thread > [aria-current]")
    expect(cause).to_contain_text("Error: no such order")
    expect(cause).to_be_in_viewport()

    page.get_by_label("Add a tag").fill("refund")
    page.get_by_label("Add a tag").press("Enter")
    expect(page.locator("#review-panel .chip")).to_contain_text("refund")
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    expect(page.locator("#thread")).to_contain_text("Where is my parcel?")

    [read] = console.get("/sessions", reviewed="true")["sessions"]
    assert read["title"].endswith("Where is my refund?") and read["tags"] == ["refund"]


def test_a_monitor_is_tried_and_saved_and_its_finding_is_highlighted_and_confirmed(
    page, console, model, tools
):
    tools.answers["/stop/i-1"] = (500, "Down")
    console.apply(agent_file(model, "memory = false\n" + tools.fleet))

    def claim_success():
        model.script(call("stop_instance", id="i-1"), say("Stopped."))
        console.finished(console.post("/agents/fleet/runs"))

    claim_success()
    page.goto(console.link)
    page.goto("/agents/fleet/")
    page.get_by_role("link", name="Add a monitor").click()
    page.get_by_label("Name").fill("failed")
    page.get_by_label("Judged by").select_option("when")
    page.locator("[name=when]").fill("calls.filter(c, c.failed)")
    page.get_by_role("button", name="Try on past sessions").click()
    expect(page.locator(".verdict")).to_contain_text("Finding")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#monitor-failed")).to_contain_text("0 checked")

    page.goto("/sessions/fleet/")
    claim_success()
    expect(page.locator("[data-cited]")).to_contain_text("stop_instance")
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#thread")).to_contain_text("Confirmed by")

    assert console.get("/agents/fleet/monitors")["monitors"][0]["precision"] == 1
