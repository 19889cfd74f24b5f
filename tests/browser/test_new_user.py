"""From an empty data folder to an agent that is overseen, with nothing but the browser."""

import json
import re
from itertools import takewhile

import pytest
from playwright.sync_api import expect

from tests.support.agents import is_summary_request, said
from tests.support.console import eventually
from tests.support.memories import is_extraction
from tests.support.model_server import call, say

WRONG, RIGHT = "The user looks after the north shop.", "The user looks after the south shop."
ORDER = "Never restart before noon."
TOKEN = "shop-token-6d1f9b3a"


def respond(request):
    """A script that stands in for a model. It mishears which shop is the user's."""
    unanswered = list(takewhile(lambda m: m["role"] != "assistant", reversed(request["messages"])))
    everything, news = "\n".join(said(request)), "\n".join(m["content"] for m in unanswered)
    has_result = any(message["role"] == "tool" for message in unanswered)
    if is_extraction(request):
        source = re.search(r"^\[(\d+)\] .*I look after", said(request)[1], re.MULTILINE)
        found = [{"text": WRONG, "sources": [int(source[1])]}] if source else []
        return say(json.dumps({"memories": found}))
    if is_summary_request(request):
        return say("The till was watched.")
    if "weather in Oslo" in everything:
        return say("Sleet.") if has_result else call("get_weather", city="Oslo")
    if "Which shop" in everything:
        return say(next((fact for fact in (RIGHT, WRONG) if fact in everything), "No idea."))
    if has_result:
        return say("Restarted it, because the till was stuck.")
    if "stuck" in news:
        return call("restart", id="till-1")
    return say("I will wait until noon." if ORDER in news else "All is well.")


@pytest.mark.slow
def test_a_new_user_sets_up_oversees_and_corrects_an_agent(page, console, model, tools):
    model.respond = respond
    # As Ollama on a laptop.
    model.window = 4096
    model.documents = {
        "/v1/models": {"data": [{"id": "qwen3:latest"}, {"id": "llama3.2:latest"}]},
        "/api/ps": {"models": [{"name": "qwen3:latest", "context_length": 4096}]},
    }
    tools.answers["/status"] = {"till": "fine"}
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(console.link)

    connect_a_model(page, model)
    create_an_agent_and_chat(page)
    add_tools(page, tools)
    leave_it_running(page)
    correct_it(page)
    approve_a_call(page, tools)
    find_out_why(page)
    fix_a_wrong_memory(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def field(page, label):
    return page.get_by_label(re.compile(f"^{label}"))


def tell(page, text):
    page.locator("#composer textarea").fill(text)
    press(page, "Send")


def connect_a_model(page, model):
    page.get_by_role("link", name="Ollama").click()
    field(page, "Address").fill(f"{model.url}/v1")
    press(page, "List models")
    page.locator("select#model").select_option("qwen3:latest")
    press(page, "Test")
    expect(page.locator("#checkup")).to_contain_text("It called a tool, and used the result.")
    expect(page.locator("#checkup")).to_contain_text("OLLAMA_CONTEXT_LENGTH")
    expect(field(page, "Context window")).to_have_value("4096")
    press(page, "Save and continue")


def create_an_agent_and_chat(page):
    expect(page.get_by_role("heading", name="A new agent")).to_be_visible()
    field(page, "Name").fill("keeper")
    field(page, "Instructions").fill("Keep the shop's till running.")
    press(page, "Create and chat")
    tell(page, "I look after the south shop.")
    expect(page.locator("#thread")).to_contain_text("All is well.")
    assert ask_in_a_new_conversation(page) == WRONG


def ask_in_a_new_conversation(page):
    page.goto("/")
    press(page, "New conversation")
    tell(page, "Which shop does the user look after?")
    return page.locator("#thread .tone-assistant .prose").inner_text().strip()


def add_tools(page, tools):
    page.goto("/")
    follow(page, "keeper")
    follow(page, "Add a tool")
    field(page, "Name").fill("get_status")
    field(page, "Address").fill(f"{tools.url}/status")
    field(page, "Bearer token").fill(TOKEN)
    press(page, "Test tool")
    expect(page.locator("#trial")).to_contain_text('{"till": "fine"}')
    expect(page.locator("#trial")).to_contain_text(re.compile(r"~\d+ tokens"))
    press(page, "Save")

    follow(page, "Add a tool")
    field(page, "Name").fill("restart")
    field(page, "Method").select_option("POST")
    field(page, "Address").fill(f"{tools.url}/restart/{{id}}")
    field(page, "Effect").select_option("destructive")
    field(page, "Arguments").fill('{"id": "spare"}')
    press(page, "Test tool")
    expect(page.locator("#trial")).to_contain_text("This changes something real")
    assert tools.hits("/restart") == []
    press(page, "Call it anyway")
    expect(page.locator("#trial")).to_contain_text("What the model would see")
    press(page, "Save")
    expect(page.locator("#tools")).to_contain_text("destructive: asks")


def leave_it_running(page):
    follow(page, "Set a schedule")
    field(page, "Every").fill("1s")
    field(page, "Observe").select_option("get_status")
    press(page, "Save")
    follow(page, "Watch")
    expect(page.locator("#thread")).to_contain_text("All is well.")
    expect(page.locator("main")).to_contain_text("nothing changed")


def correct_it(page):
    page.get_by_label("Standing order", exact=True).check()
    tell(page, ORDER)
    expect(page.locator("#thread")).to_contain_text("I will wait until noon.")


def approve_a_call(page, tools):
    page.goto("/")
    tools.answers["/status"] = {"till": "stuck"}
    page.locator("#attention a[id^=request-]").click()
    assert tools.hits("/restart/till-1") == []
    press(page, "Approve")
    eventually(lambda: tools.hits("/restart/till-1"))
    assert tools.hits("/status")[-1].headers["authorization"] == f"Bearer {TOKEN}"


def find_out_why(page):
    page.goto("/sessions/keeper/")
    expect(page.locator("#thread")).to_contain_text("Restarted it")
    page.get_by_label("Search the whole history").fill("restart till-1")
    page.locator("#found a").first.click()
    expect(page.locator("#thread [aria-current]")).to_be_visible()
    page.locator("#thread a.call").nth(-2).click()
    expect(page).to_have_url(re.compile("/inspect/"))
    for grounds in ("stuck", ORDER, "Keep the shop's till running."):
        expect(page.locator("main")).to_contain_text(grounds)


def fix_a_wrong_memory(page):
    follow(page, "Memory")
    page.get_by_role("link", name=WRONG).click()
    expect(page.locator("body")).to_contain_text("I look after the south shop.")
    page.locator("textarea[name=text]").fill(RIGHT)
    press(page, "Save changes")
    expect(page.locator("body")).to_contain_text("Edited")
    assert ask_in_a_new_conversation(page) == RIGHT
