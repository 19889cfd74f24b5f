"""A console that has been used, and a walk through all of its pages and dialogs."""

import json
import re

from playwright.sync_api import expect

from tests.support.agents import agent_file
from tests.support.console import eventually
from tests.support.model_server import call, calls, say
from tests.support.routes import filled, routes
from tests.support.transfers import CHAT

AGENT = """
memory = false
every = "1h"
budget = { tokens_per_day = 50000 }
context = { keep_recent = 100 }
webhooks = [{ name = "alerts", secret = "5d1c09e7b3a24f68", session = "payload.groupKey" }]
monitors = [{ name = "every-run", when = "true", reason = "A person should see this." }]
"""
RULE = """
[[agents.fleet.rules]]
tool = "stop_instance"
then = "ask"
reason = "A stopped instance loses the tasks that it holds."
"""
REPORT = (
    "All **12 instances** answer. See [the runbook](https://example.com).\n\n- `i-7` is idle\n\n"
)
NOT_HERE = ("/api/", "/admin/^", "/admin/(", "/sign-in/<", "/sign-out/", "/admin/logout/")
"""The API's reference is a library's page, and the rest are not pages or would sign out."""
REFUSED = ("/audit/", "/sessions/nobody/", "/nowhere/")
DIALOGS = {
    "/": ("#show-keys",),
    "/inbox/": ("text=Decide all",),
    "/sessions/fleet/": (".event a.more >> nth=-1", "#state-panel button", "#links >> text=Export"),
}


def furnish(console, model, tools):
    """Leave a summary, a fork, an import, a redaction, and each thing that can need a person."""
    tools.answers |= {"/status": {"instances": 12, "idle": ["i-7"]}, "/volumes/v-1": ...}
    console.apply(agent_file(model, AGENT + tools.fleet + RULE))
    pager = {"service": "webhook", "settings": {"url": f"{tools.url}/pager"}, "default": True}
    console.put("/channels/fleet", pager)

    model.script(call("get_status"), say(REPORT * 6))
    console.finished(console.post("/agents/fleet/runs"))
    model.respond = lambda request: say("- Twelve instances are healthy.\n- i-7 is idle.")
    console.post("/sessions/fleet/summaries")
    eventually(lambda: seqs(console, "SUMMARY"))
    console.post("/sessions/fleet/forks", {"at": seqs(console, "SUMMARY")[0], "name": "what-if"})

    model.script(
        call("raise_alert", text="The disk of i-3 is 97% full.", severity="critical"),
        calls(call("delete_volume", id="v-1")),
        calls(call("stop_instance", id="i-7"), call("stop_instance", id="i-8")),
    )
    console.post("/sessions/fleet/feedback", {"text": "Stop what is idle.", "standing": True})
    [deletion] = eventually(lambda: waiting(console))
    console.post(f"/approvals/{deletion['id']}", {"decision": "approve"})
    eventually(lambda: len(waiting(console)) == 3)

    stop = {
        "session": "fleet",
        "seq": seqs(console, "MODEL_CALL")[-1],
        "expect": "size(calls) == 0",
    }
    console.post("/agents/fleet/cases", stop)
    tried = console.post("/agents/fleet/rehearsals", {"changes": {"instructions": "Hold."}})["id"]
    eventually(lambda: console.get(f"/rehearsals/{tried}")["status"] == "done")

    transcript = console.home.parent / "bakery.jsonl"
    transcript.write_text(json.dumps({"messages": CHAT}))
    console.run("import", transcript)
    console.run("group", "set", "support", "--all-but", "TOOL_RESULT")
    remember(console)


def remember(console):
    freeze = {"text": "The freeze starts at 9.", "scope": "shared", "entities": ["freeze"]}
    console.post("/memories", {"memories": [freeze, {"text": "A leak.", "scope": "shared"}]})
    console.post("/redactions", {"memories": [2], "reason": "It was private."})

    # What an agent's token writes for everyone waits for review.
    agents = console.run("token", "create", "fleet", "--role", "agent", "--agent", "fleet")
    admins, console.token = console.token, agents.stdout.strip()
    console.post("/memories", {"memories": [{"text": "i-7 is always idle.", "scope": "shared"}]})
    console.token = admins


def seqs(console, event_type):
    return [event["seq"] for event in console.events("fleet") if event["event_type"] == event_type]


def waiting(console):
    return console.get("/approvals", status="pending")["approvals"]


def addresses(console):
    """One on each route, and more where a query or a session makes a page look different."""
    [key] = console.get("/agents/fleet/rules")["rules"]
    step, summary = seqs(console, "MODEL_CALL")[-1], seqs(console, "SUMMARY")[0]
    values = {"key": key, "tool": "get_status", "webhook": "alerts", "seq": step}
    values["monitor"] = "every-run"
    values["case_id"] = console.get("/agents/fleet/cases")["cases"][0]["id"]
    values["rehearsal_id"] = console.get("/agents/fleet/rehearsals")["rehearsals"][0]["id"]
    for route in dict.fromkeys(routes()):
        if not route.startswith(NOT_HERE):
            yield filled(route, name="main" if route.startswith("/models/") else "fleet", **values)
    yield from (
        f"/inbox/batch?id={waiting(console)[-1]['id']}",
        f"/sessions/fleet/cases/new?seq={step}",
        "/search/?q=idle",
        f"/trace/?session=fleet&seq={step}",
        "/trace/?memory=1",
        "/sessions/what-if/",
        "/sessions/fleet/filter?type=TOOL_CALL",
        f"/sessions/fleet/inspect/{summary}/",
        "/redactions/new?target=fleet/1",
        "/models/new?preset=openai",
        "/channels/new?service=email",
        "/admin/memory_app/memory/try/?q=freeze",
    )


def is_page(answer):
    """Downloads, fragments and actions are not, and a redirect's target has its own turn."""
    return answer.status in (200, 500) and answer.body().lstrip().startswith(b"<!doctype html>")


def walk(page, console):
    """Show each page and dialog in turn, and yield its name."""
    for address in addresses(console):
        if not is_page(page.request.get(address, max_redirects=0)):
            continue
        page.goto(address)
        yield address
        for opener in DIALOGS.get(address, ()):
            page.locator(opener).dispatch_event("click")
            expect(page.locator("#dialog")).to_be_visible()
            yield f"{address} {opener}"
            page.keyboard.press("Escape")

    page.goto("/account/")
    page.get_by_role("button", name="Show a QR code").click()
    expect(page.locator(".qr-code")).to_be_visible()
    yield "the QR code"

    page.goto("/admin/sessions_app/eventrow/")
    page.goto(page.locator("tbody a").first.get_attribute("href"))
    yield "an event in the admin"

    page.goto("/sessions/fleet/?at=1")
    page.locator("[popovertarget=account]").click()
    yield "the menu"

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_contain_text("Sign in")
    yield "/sign-in/"

    added = console.run("user", "add", "night-shift", "--role", "viewer", "--group", "support")
    page.goto(re.search(r"http\S+", added.stdout)[0])
    for address in ("/", "/inbox/", "/sessions/fleet/", "/analytics/", *REFUSED):
        page.goto(address)
        yield f"{address} for a viewer who may not read results"
