"""Small transcripts, and import and export through the API."""

import base64
import json
from dataclasses import replace

from sessions_app.context.derive import derive_context, request_for
from sessions_app.llm.client import request_body
from sessions_app.log.read import find_session
from sessions_app.messages import ModelProfile
from tests.support.agents import events
from tests.support.model_rules import anthropic_violations, openai_violations

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"pixels").decode()


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content=None, *calls):
    """Each call is (id, name, arguments)."""
    wired = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for call_id, name, arguments in calls
    ]
    return {"role": "assistant", "content": content} | ({"tool_calls": wired} if calls else {})


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


CHAT = [
    {"role": "system", "content": "You run a bakery."},
    user("Any crêpes left? 🥞"),
    assistant(None, ("c.1", "count", '{"item":"crêpe"}'), ("c.2", "think", "{}")),
    result("c.1", "3"),
    result("c.2", ""),
    assistant("I will hold one.", ("c.1", "hold", '{"item":"crêpe"}')),
    result("c.1", "held"),
    assistant("One is yours."),
]


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def upload(api, content, expect=200):
    body = content if isinstance(content, bytes) else content.encode()
    return api.send("POST", "/import", body, expect)


def imported(api, *values):
    """The session that a file of these lines makes."""
    [made] = upload(api, lines(*values))["sessions"]
    return find_session(made["name"])


def exported(api, *names, **query):
    response = api.client.get("/api/v1/export", {"session": names, **query})
    assert response.status_code == 200, response.content
    return response.getvalue().decode()


def records(api, *names, **query):
    return [json.loads(line) for line in exported(api, *names, **query).split("\n") if line]


def violations(session):
    """The rules that the session's context would break as a request, in either protocol."""
    request = request_for(derive_context(session))
    found = []
    for protocol, check in (("openai", openai_violations), ("anthropic", anthropic_violations)):
        profile = ModelProfile(name="m", protocol=protocol, model="m")
        found += check(request_body(replace(request, profile=profile)))
    return found


def contents(session):
    return [(event.event_type, event.payload) for event in events(session)]


def troubled(opening="Where is my parcel?", answer="Error: no such order"):
    """A conversation in which a tool answers so, and the agent goes on as if all were well."""
    asked = assistant(None, ("c1", "find_order", '{"id":"7"}'))
    return [user(opening), asked, result("c1", answer), assistant("It is on its way.")]


def spoken(logged):
    """The messages, calls and results among these served events, each in a line."""
    words = {
        "USER_MSG": lambda said: f"user: {said['text']}",
        "ASSISTANT_MSG": lambda said: f"assistant: {said['text']}",
        "TOOL_CALL": lambda said: f"{said['name']}({json.dumps(said.get('arguments', {}))})",
        "TOOL_RESULT": lambda said: f"{'error' if said.get('is_error') else '->'} {said['text']}",
    }
    return [words[e["event_type"]](e["payload"]) for e in logged if e["event_type"] in words]


def spoken_in(api, name):
    return spoken(api.get(f"/sessions/{name}/events", limit=1000)["events"])
