"""Every preset, saved from its form, runs an agent against an imitation of its provider."""

import json
import re
from urllib.parse import urlsplit

import pytest
from django.core.management import call_command

from agents_app.models import Agent, Run
from agents_app.runs import progress
from agents_app.runs.queue import run_now
from agents_app.setup.presets import PRESETS
from sessions_app.actions.feedback import give_feedback
from sessions_app.work.leases import revoke_all
from tests.support import logs
from tests.support.agents import OPERATOR, Death, apply_text, events, is_summary_request, run, work
from tests.support.model_server import ModelServer, call, calls, default_counter, say
from tests.support.pages import words
from tests.support.providers import PLACEHOLDER, PROVIDERS

AWKWARD = {
    "$defs": {"name": {"type": "string", "pattern": "^[a-z0-9-]+(?<!-)$"}},
    "type": "object",
    "anyOf": [
        {"properties": {"id": {"$ref": "#/$defs/name"}}, "required": ["id"]},
        {"properties": {"all": {"type": "boolean"}}, "required": ["all"]},
    ],
}
SUMMARY = "\n".join(f"- {logs.prose(60, seed)}" for seed in range(6))


@pytest.fixture
def imitation(form):
    """Start a provider's imitation, and fill in its preset's form with the imitation's address."""
    with ModelServer() as server:

        def start(key, provider=None, **fields):
            server.provider = PROVIDERS[provider or key]
            path = urlsplit(PRESETS[key].base_url).path if PRESETS[key].base_url else "/v1"
            address = server.url + ("" if key == "azure" else path)
            page = form(f"/models/new?preset={key}")
            page.fields |= {"name": "main", "base_url": address, "model": server.provider.model}
            page.fields |= {"api_key": "key-4c1d9e7b20", "context_window": 200_000} | fields
            return server, page

        yield start


def fleet_on(tools, model="main"):
    apply_text(f"""
[agents.fleet]
model = "{model}"
instructions = "Keep the fleet healthy."
memory = false
[[agents.fleet.tools]]
name = "look"
description = "Look at instances."
url = "{tools.url}/look"
effect = "read"
parameters = {json.dumps(json.dumps(AWKWARD))}
""")
    tools.answers["/look"] = {"state": "running"}
    return Agent.objects.get()


@pytest.mark.parametrize("key", PRESETS)
def test_a_preset_passes_its_test_and_then_runs_an_agent(key, imitation, tools, capsys):
    server, page = imitation(key)
    server.documents = {"/v1/models": {"data": [{"id": "qwen3", "max_model_len": 200_000}]}}
    server.script(calls(call("get_weather", city="Oslo"), reasoning="Ask."), say("Sleet."))
    assert re.findall("Passed|Warning|Failed", words(page.send(test="yes").text)) == ["Passed"] * 3
    page.send(save="yes")
    agent = fleet_on(tools)
    session = agent.main_session
    server.respond = lambda body: say(SUMMARY if is_summary_request(body) else logs.prose(2000))

    def interrupted(body):
        give_feedback(session, "Look at i-3 too.", actor=OPERATOR)
        return calls(call("look", id="i-1"), call("look", id="i-2"), reasoning="Both at once.")

    server.script(interrupted, calls(call("look", id="i-3"), reasoning="One more."))
    run(agent, "Look at the fleet.")
    assert len(tools.received) == 3
    assert "Look at i-3 too." in json.dumps(server.requests[3])
    returned = json.dumps(server.requests[3])
    assert "Both at once." in returned or ("signature" in returned and PLACEHOLDER not in returned)

    for number in range(6):
        run(agent, logs.prose(2000, number))
    server.window = default_counter(server.requests[-1])
    run(agent, "And now?")
    assert events(session, "SUMMARY_REQUESTED")[0].body.reason == "overflow"
    assert {event.body.method for event in events(session, "SUMMARY")} == {"model"}

    server.window = None
    server.script(calls(call("look", all=True), reasoning="All of them."))
    run_now(agent, actor=OPERATOR, text="Once more.")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Death):
        dying_after_a_result(patch)
        work()
    revoke_all(Run.objects.all())
    work()

    assert len(tools.received) == 4
    assert set(Run.objects.values_list("status", flat=True)) == {"done"}
    assert server.violations == []
    call_command("verify")
    assert (
        f"{len(events(session, 'MODEL_CALL'))} requests rebuilt exactly" in capsys.readouterr().out
    )


def dying_after_a_result(patch):
    """Kill the worker as it is about to log the reply that follows a tool's result."""
    real, seen = progress.append, []

    def append(session, *drafts, **options):
        if "TOOL_RESULT" in seen:
            raise Death
        stored = real(session, *drafts, **options)
        seen.extend(event.event_type for event in stored)
        return stored

    patch.setattr(progress, "append", append)


@pytest.mark.parametrize(
    ("protocol", "pasted"),
    [
        ("responses", "/openai/responses?api-version=2025-04-01-preview"),
        ("responses", "/openai/deployments/prod/chat/completions?api-version=2025-04-01-preview"),
        ("openai", "/openai/deployments/prod/chat/completions?api-version=2024-10-21"),
        ("openai", "/?api-version=2024-10-21"),
        ("openai", "/openai/v1/"),
    ],
)
def test_azure_takes_each_address_that_its_portal_shows(imitation, form, tools, protocol, pasted):
    server, page = imitation("azure", protocol=protocol)
    page.send(save="yes", base_url=server.url + pasted)
    form("/models/main/").send(save="yes")
    assert run(fleet_on(tools), "Hello.").status == "done"
    assert server.violations == []


def test_gemini_takes_over_a_history_of_another_models_calls(imitation, model, tools):
    apply_text(f'[models.first]\nbase_url = "{model.url}/v1"\nmodel = "scripted"')
    model.script(calls(call("look", id="i-1"), call("look", id="i-2")))
    run(fleet_on(tools, "first"), "Look.")
    server, page = imitation("gemini")
    page.send(save="yes")

    assert run(fleet_on(tools), "And now?").status == "done"
    assert json.dumps(server.requests[-1]).count(PLACEHOLDER) == 1


def test_a_model_that_takes_tools_only_through_responses_says_so(imitation, tools):
    _, page = imitation("openai", protocol="openai")
    advice = words(page.send(test="yes").text)
    assert "Choose Responses" in advice and "trained to call tools" not in advice
    page.send(save="yes")
    assert 'Set protocol = "responses"' in run(fleet_on(tools), "Hello.").error


def test_a_model_that_does_not_reason_is_not_asked_for_its_reasoning(imitation, tools):
    _, page = imitation("openai", model="gpt-4.1")
    page.send(save="yes")
    assert run(fleet_on(tools), "Hello.").status == "done"


def test_the_test_finds_a_template_that_feedback_would_break(imitation):
    server, page = imitation("other", "strict template")
    server.script(call("get_weather", city="Oslo"))
    assert "Set strict_alternation = true" in words(page.send(test="yes").text)


def test_the_test_warns_when_ollama_would_choose_the_temperature(imitation):
    server, page = imitation("ollama", "other", more='provider = "ollama"')
    server.script(call("get_weather", city="Oslo"), say("Sleet."))
    assert "Temperature Warning" in words(page.send(test="yes").text)
