"""Overseeing an outside agent from a phone, while its client waits on a stream."""

from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.model_server import call, interleaved, say

AGENT = """
models.coders = {{ base_url = "{url}/v1", model = "scripted", protocol = "anthropic" }}
[agents.coder]
external = true
model = "coders"
rules = [{{ tool = "Bash", then = "ask", reason = "A push is hard to take back." }}]
"""
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("Bash", "Task")]
ASKED = "<system-reminder>\nThe date has changed.\n</system-reminder>\nShip the fix."


def stream(console, system, history):
    """Send a history through the gateway, add the reply to it, and return the reply's blocks."""
    client = anthropic.Anthropic(
        base_url=f"{console.url}/gateway/coder",
        api_key=console.token,
        http_client=httpx2.Client(trust_env=False),
        default_headers={"X-Harness-Session": "shipping"},
        max_retries=0,
        timeout=60,
    )
    request = {"model": "scripted", "max_tokens": 100, "system": system, "tools": TOOLS}
    with client, client.messages.stream(messages=history, **request) as reply:
        blocks = [each.model_dump(exclude_none=True) for each in reply.get_final_message().content]
    history.append({"role": "assistant", "content": blocks})
    return blocks


@pytest.mark.slow
def test_a_person_denies_a_held_call_with_a_note_and_then_takes_over(owner, shared, model):
    shared.apply(AGENT.format(url=model.url))
    main = [{"role": "user", "content": ASKED}]
    model.script(call("Task", prompt="Check the branch."))
    [task] = stream(shared, "You write code.", main)
    owner.set_viewport_size({"width": 375, "height": 700})
    owner.goto("/sessions/shipping/")
    expect(owner.locator(".tone-user .typed")).to_have_text("Ship the fix.")
    card, pool = owner.locator(".request:not(.closed)"), ThreadPoolExecutor(1)

    # A sub-agent arrives folded, all but its card.
    model.script(interleaved(say("Fetching first."), call("Bash", command="git fetch")))
    errand = [{"role": "user", "content": "Check the branch."}]
    helper = pool.submit(stream, shared, "You check things.", errand)
    expect(card).to_contain_text("git fetch")
    expect(card).to_be_visible()
    words = owner.locator("#thread .event.tone-assistant", has_text="Fetching first.")
    expect(words).to_be_hidden()
    card.get_by_role("button", name="Approve", exact=True).click()
    assert helper.result()[-1]["input"] == {"command": "git fetch"}
    fold = owner.get_by_role("button", name="Sub-agent Check the branch.")
    fold.click()
    expect(words).to_be_visible()
    fold.click()
    expect(words).to_be_hidden()

    model.script(call("Bash", command="git push --force"), call("Bash", command="git push"))
    result = {"type": "tool_result", "tool_use_id": task["id"], "content": "It is current."}
    main.append({"role": "user", "content": [result]})
    waiting = pool.submit(stream, shared, "You write code.", main)
    expect(card).to_contain_text("git push --force")
    expect(owner.locator("#status")).to_contain_text("Waiting for approval")
    expect(owner.locator("#held")).to_contain_text("The client is connected")
    card.get_by_label("Note").fill("Never force it.")
    expect(card.locator(".command")).to_be_in_viewport()
    assert owner.evaluate("document.documentElement.scrollWidth") == 375
    first = owner.get_by_role("button", name="Take over").get_attribute("id")
    card.get_by_role("button", name="Deny").click()
    expect(owner.locator(f"#{first}")).to_have_count(0)
    expect(card).not_to_contain_text("--force")
    assert "Never force it." in str(model.requests[-1])

    owner.get_by_role("button", name="Take over").click()
    expect(owner.locator("#dialog")).to_contain_text("git push")
    owner.get_by_label("Your answer").fill("I will push it myself.")
    owner.get_by_role("button", name="Send as the reply").click()
    blocks = waiting.result()
    assert {block["type"] for block in blocks} == {"text"}
    assert blocks[-1]["text"].endswith("I will push it myself.")
    expect(owner.locator("#thread")).to_contain_text("Written by owner, in the model’s place")
    expect(owner.locator("#waiting")).to_be_hidden()

    # An answer that comes too late says so, and is not lost.
    model.script(call("Bash", command="git status"))
    main.append({"role": "user", "content": "Is it out?"})
    waiting = pool.submit(stream, shared, "You write code.", main)
    owner.get_by_role("button", name="Take over").click()
    owner.get_by_label("Your answer").fill("Not yet.")
    asked = shared.get("/approvals", status="pending")["approvals"][-1]
    shared.post(f"/approvals/{asked['id']}", {"decision": "approve"})
    assert waiting.result()[-1]["type"] == "tool_use"
    owner.get_by_role("button", name="Send as the reply").click()
    expect(owner.locator("#dialog .refusal")).to_contain_text("no longer held")
    expect(owner.get_by_label("Your answer")).to_have_value("Not yet.")
