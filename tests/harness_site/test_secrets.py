"""Secrets go into a real console by every way there is, and come to rest nowhere."""

import json
import re

import httpx2
import pytest

from tests.support.agents import agent_file
from tests.support.console import eventually
from tests.support.model_server import call, calls, fail, say

STORED, NAMED, BEARER, HEADER, NOTIFY = (
    f"plumquartz{kind}4821" for kind in ("stored", "named", "bearer", "header", "notify")
)
"""The console's own. No pattern could know them, and the server has used none when they come."""
SHAPED = "sk-plumquartz" + "A7" * 16
CARD = "5555555555554444"
TRACE = re.compile(rf"(?:plumquartz|{CARD}).{{0,60}}".encode(), re.DOTALL)


def planted(way):
    """Every secret holds one word, so that even a part of one, in an index, is found."""
    return (
        f"Via {way}: {STORED} {NAMED} {BEARER} {HEADER} {NOTIFY} {SHAPED} {CARD} "
        'postgres://app:plumquartz1@db/main {"password": "plumquartz2"} Bearer plumquartz.3xY9z '
        f"-----BEGIN PRIVATE KEY-----\n{'plumquartz' * 6}\n-----END PRIVATE KEY-----"
    )


def settings_with_secrets(model, tools):
    fleet = f"""
observe = "get_status"
notify_env = "FLEET_NOTIFY"
debounce = 0
{tools.fleet}
bearer_env = "FLEET_TOKEN"
headers = {{ X-Service-Key = "{HEADER}" }}

[agents.support]
model = "main"
external = true

[models.spare]
model = "spare"
base_url = "{model.url}/v1"
api_key = "{STORED}"

[models.other]
model = "other"
base_url = "{model.url}/v1"
api_key_env = "OTHER_KEY"
"""
    instructions = json.dumps(planted("instructions"))
    return agent_file(model, fleet).replace('"Keep the fleet healthy."', instructions)


def plant_by_the_api(console, web):
    text = planted("events")
    console.post("/sessions", {"name": "notes"})
    payloads = {
        "USER_MSG": {"text": text},
        "ASSISTANT_MSG": {"text": text + " and a blob" * 20_000 + text},
        "TOOL_CALL": {"call_id": SHAPED, "name": STORED, "arguments": {STORED: [text, int(CARD)]}},
        "TOOL_RESULT": {"call_id": SHAPED, "text": text},
        "OBSERVATION": {"text": text},
        "SYSTEM_ACTION": {"action": STORED, "details": {"api_key": "plumquartz4"}},
        "SUMMARY": {"text": text},
    }
    events = [{"event_type": kind, "payload": payload} for kind, payload in payloads.items()]
    console.post("/sessions/notes/events", {"events": events})
    order = {"text": planted("orders"), "standing": True}
    retriable = {"idempotency-key": STORED}
    web.post("/api/v1/sessions/notes/feedback", json=order, headers=retriable)
    web.put("/api/v1/sessions/notes/state", json={"state": {NAMED: planted("state")}})
    memory = {"text": planted("memories"), "scope": "shared", "entities": [STORED]}
    console.post("/memories", {"memories": [memory]})
    rule = {"tool": "stop_*", "when": f"args.id == '{STORED}'", "then": "deny"}
    rule["reason"] = planted("rules")
    web.post("/api/v1/agents/fleet/rules", json=rule, headers={"idempotency-key": "rule"})
    web.get("/api/v1/sessions/notes/search", params={"q": text})


def names_that_are_refused(web):
    event = {"event_type": "USER_MSG", "payload": {"text": "Hello"}}
    return [
        web.post(f"/api/v1{path}", json=body, extensions={"may_fail": True}).status_code
        for path, body in [
            ("/sessions", {"name": STORED}),
            ("/sessions", {"name": "guest", "user": STORED}),
            ("/sessions/notes/forks", {"at": 1, "name": STORED}),
            ("/sessions/notes/events", {"events": [event | {"event_id": STORED}]}),
            ("/sessions/notes/events", {"events": [event | {"run_id": STORED}]}),
            ("/sessions/notes/ratings", {"run_id": STORED, "rating": "up"}),
            ("/agents/fleet/triggers", {"event_id": STORED}),
            ("/memories", {"memories": [{"text": "Likes tea.", "scope": f"user:{STORED}"}]}),
        ]
    ]


def plant_by_a_run(console, model, tools):
    tools.answers["/status"] = {"note": planted("observations")}
    tools.answers["/stop/i-1"] = (500, planted("tool errors"))
    tools.answers["/volumes/v-1"] = planted("tool results")
    script = [
        calls(
            call("stop_instance", id="i-1"),
            call("stop_instance", id=planted("arguments")),
            ("stop_instance", '{"id": "' + SHAPED, STORED),
            call("update_state", changes={"note": planted("the agent's state")}),
            call("raise_alert", text=planted("alerts"), key=STORED),
            call("remember", text=planted("the agent's memories")),
            call("delete_volume", id="v-1"),
            text=planted("replies"),
            reasoning=planted("reasoning"),
        ),
        fail(400, planted("model errors")),
    ]
    # Background jobs ask the same model, with no tools. Their failures go to the server's log.
    model.respond = lambda body: (
        script.pop(0) if script and body.get("tools") else fail(400, planted("job errors"))
    )
    console.post("/agents/fleet/triggers", {"reason": STORED, "payload": {"a": planted("hooks")}})
    [approval] = eventually(lambda: console.get("/approvals", status="pending")["approvals"])
    run = console.post("/agents/fleet/runs", {"input": planted("input")})
    eventually(lambda: "Via alerts" in str(tools.hits("/notify")))
    [alert] = console.get("/alerts")["alerts"]
    console.post(f"/alerts/{alert['id']}/acknowledge", {"note": planted("alert notes")})
    console.post(f"/approvals/{approval['id']}", {"decision": "approve", "note": planted("notes")})
    console.finished(run)
    console.post("/sessions/fleet/summaries")
    eventually(lambda: "Via job errors" in console.errors)


def plant_by_the_gateway_pages_and_files(console, web, model):
    def conversation(way):
        roles = ("system", "user", "assistant", "user")
        return {"messages": [{"role": role, "content": planted(way)} for role in roles]}

    model.respond = lambda body: say(planted("gateway replies"), reasoning=SHAPED, chunk_size=7)
    asked = conversation("the gateway") | {
        "model": STORED,
        "stream": True,
        "metadata": {"a": NAMED},
    }
    web.post("/gateway/support/v1/chat/completions", json=asked)

    web.get(console.link)
    web.get("/")
    form = {"text": planted("pages"), "csrfmiddlewaretoken": web.cookies["harness_csrf"]}
    web.post("/sessions/notes/say", data=form)

    web.post("/api/v1/import", params={"filename": f"{STORED}.json"}, json=conversation("uploads"))
    file = console.home.parent / "transcript.jsonl"
    file.write_text(json.dumps(conversation("the command") | {"id": STORED, "user": NAMED}))
    console.run("import", file)


def succeeds(response):
    may_fail = response.request.extensions.get("may_fail")
    assert may_fail or not response.is_error, response.read()


@pytest.mark.slow
def test_a_secret_is_in_no_file_log_export_or_notification(console, model, tools):
    notify = tools.url.replace("http://", f"json://me:{NOTIFY}@") + "/notify"
    console.env |= {"OTHER_KEY": NAMED, "FLEET_TOKEN": BEARER, "FLEET_NOTIFY": notify}
    console.env["HARNESS_LOG_LEVEL"] = "INFO"
    console.start()
    console.get("/status")
    console.apply(settings_with_secrets(model, tools))

    with httpx2.Client(
        base_url=console.url,
        headers={"authorization": f"Bearer {console.token}"},
        event_hooks={"response": [succeeds]},
        trust_env=False,
        timeout=60,
    ) as web:
        plant_by_the_api(console, web)
        refusals = names_that_are_refused(web)
        plant_by_a_run(console, model, tools)
        plant_by_the_gateway_pages_and_files(console, web, model)
        for session in console.get("/sessions")["sessions"]:
            console.get(f"/sessions/{session['name']}/search", q="Via")  # This indexes it.
        formats = ("events", "openai", "markdown")
        places = {name: web.get(f"/api/v1/export?format={name}").content for name in formats}

    # Killed, it leaves its write-ahead log, with every version of every page.
    console.kill()
    files = [path for path in console.home.rglob("*") if path.is_file()]
    places |= {str(path.relative_to(console.home)): path.read_bytes() for path in files}
    places["the server's log"] = console.errors.encode()
    places["notifications"] = str([sent.body for sent in tools.hits("/notify")]).encode()

    leaks = {(name, trace) for name in places for trace in TRACE.findall(places[name].lower())}
    assert leaks == set()
    assert all(400 <= status < 500 for status in refusals), refusals
    assert "harness.sqlite3-wal" in places
    assert any(name.startswith("blobs/") for name in places)
    arrived = set(re.findall(r"Via ([a-z' ]+): \[masked", places["events"].decode()))
    assert arrived >= {
        *("instructions", "events", "orders", "state", "rules", "hooks", "input", "observations"),
        *("replies", "reasoning", "arguments", "tool errors", "tool results", "model errors"),
        *("the agent's state", "the agent's memories", "alerts", "alert notes", "notes"),
        *("the gateway", "gateway replies", "pages", "uploads", "the command"),
    }
