import pytest
from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.console import eventually


@pytest.mark.slow
def test_an_operator_remembers_a_message_and_pins_it_in_the_admin(page, console):
    console.post("/sessions", {"name": "notes"})
    message = {"event_type": "USER_MSG", "payload": {"text": "Tea is at four."}}
    console.post("/sessions/notes/events", {"events": [message]})
    page.goto(console.link)
    page.goto("/sessions/notes/")

    page.get_by_role("button", name="Remember").click()
    expect(page.locator("#thread")).to_contain_text("shared · memory 1")
    page.get_by_role("link", name="Memory", exact=True).click()
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("pin")
    page.get_by_role("button", name="Go").click()

    expect(page.locator("#result_list")).to_contain_text("active, pinned")


def another_tab(page, console):
    signed_in = page.context.storage_state()
    return page.context.browser.new_page(base_url=console.url, storage_state=signed_in)


def propose(console, text):
    """Return the new memory's id. What an agent's token shares waits for review."""
    made = console.run("token", "create", "proposer", "--role", "agent", "--agent", "fleet")
    admins, console.token = console.token, made.stdout.strip()
    stored = console.post("/memories", {"memories": [{"text": text, "scope": "shared"}]})
    console.token = admins
    return stored["memories"][0]["id"]


@pytest.mark.slow
def test_a_memorys_buttons_take_the_typing_and_refuse_a_stale_page(owner, shared, model):
    shared.apply(agent_file(model, name="depot"))
    number = propose(shared, "The depot opens at 6.")
    address = f"/memories/{number}/"
    review, other = another_tab(owner, shared), another_tab(owner, shared)
    review.goto("/admin/memory_app/memory/review/")
    other.goto(address)
    owner.goto(address)

    owner.get_by_label("Text").fill("The depot opens at 7.")
    owner.get_by_label("Scope").fill("agent:depot")
    owner.get_by_role("button", name="Approve").dblclick()
    expect(owner.locator(".status-line .state")).to_have_text("active")
    owner.get_by_label("Text").fill("The depot opens at 8.")
    owner.get_by_role("button", name="Pin").click()
    expect(owner.locator(".status-line .state")).to_have_text("active, pinned")

    review.locator("article", has_text="The depot").get_by_role("button", name="Reject").click()
    expect(review.get_by_role("status")).to_contain_text("Nothing was changed")
    other.get_by_label("Text").fill("The depot opens at 9.")
    other.get_by_label("Entities").press("Enter")
    expect(other.locator(".errorlist")).to_contain_text("Your typing is kept")
    expect(other.get_by_label("Text")).to_have_value("The depot opens at 9.")
    expect(other.get_by_label("Scope")).to_have_value("agent:depot")

    now = shared.get(f"/memories/{number}")
    assert (now["text"], now["scope"]) == ("The depot opens at 8.", "agent:depot")
    assert (now["status"], now["pinned"]) == ("active", True)


@pytest.mark.slow
def test_a_pasted_password_is_marked_found_and_erased_in_one_pass(owner, shared):
    shared.post("/sessions", {"name": "pasted"})
    texts = ("Never launch H100. Use Ibex4471qq to log in.", "No H100.", "Ibex4471qq worked.")
    said = [{"event_type": "USER_MSG", "payload": {"text": text}} for text in texts]
    shared.post("/sessions/pasted/events", {"events": said})
    owner.goto("/redactions/new?target=pasted/1")

    owner.get_by_label("Secret words").fill("Ibex4471qq")
    owner.get_by_role("button", name="Find the words").click()
    expect(owner.locator("mark")).to_have_text(["Ibex4471qq"] * 2)
    owner.get_by_label("Reason").fill("A password")
    owner.get_by_role("button", name="Erase for good").dblclick()

    expect(owner.get_by_role("heading", level=1)).to_have_text("Redacted 2 events")
    left = str(shared.events("pasted"))
    assert "Ibex" not in left + owner.url and "No H100." in left
    assert [r["reason"] for r in shared.get("/redactions")["redactions"]].count("A password") == 1


@pytest.mark.slow
def test_an_operator_reads_a_linked_memory_and_traces_a_short_run_id(owner, shared, model):
    shared.apply(agent_file(model, name="porter"))
    lore = {"text": "The porter keeps the gate keys.", "scope": "agent:porter"}
    shared.post("/memories", {"memories": [lore]})
    shared.post("/sessions/porter/feedback", {"text": "Who keeps the gate keys?"})
    eventually(lambda: "RUN_ENDED" in str(shared.events("porter")))
    shared.run("user", "add", "reader", "--role", "operator")
    owner.context.clear_cookies()  # Signing in over the owner's cookie would end it for all tests.
    owner.goto(shared.run("login", "reader").stdout.split()[-1])

    owner.goto("/sessions/porter/")
    owner.locator("a[href^='/memories/']").first.dispatch_event("click")
    expect(owner.locator(".statement")).to_have_text(lore["text"])
    expect(owner.locator("main").get_by_role("button")).to_have_count(0)
    short = owner.locator("main .mono").first.inner_text()
    owner.goto("/trace/")
    owner.get_by_label("Run id").fill(short)
    owner.get_by_label("Run id").press("Enter")

    assert len(short) == 8
    expect(owner.locator("main")).to_contain_text("Who keeps the gate keys?")
