"""Models, agents and tools, set up as a browser would."""

import re
from io import StringIO

import pytest
from django.core.management import call_command

from agents_app.models import Agent
from sessions_app.llm.connections import connect, stored_settings
from sessions_app.log.audit import audit_log
from tests.support.agents import agent_file, events, make_agent, run, said
from tests.support.model_server import call, say
from tests.support.pages import HTMX, markup, words

SETTINGS = "/agents/fleet/settings/"
SECRET = "typed-secret-2c9e7a41"


@pytest.fixture
def agent(db, model, tools):
    extra = f'max_steps = 7\nevery = "90s"\nbudget.cost_per_day = 0.1\n{tools.fleet}'
    return make_agent(model, extra + 'keep_keys = ["token"]')


def definition():
    return Agent.objects.get().definition


def test_ollama_is_saved_only_with_its_window_and_is_not_contacted_unasked(form, model):
    ollama = form("/models/new?preset=ollama")
    ollama.fields |= {"base_url": f"{model.url}/v1", "model": "qwen3"}
    assert "Press Test" in ollama.send(422, save="yes").text
    saved = ollama.send(save="yes", context_window=4096)
    assert saved["HX-Redirect"] == "/agents/new?model=ollama"
    assert model.fetched == model.requests == []
    assert "already" in ollama.send(409, save="yes", context_window=4096).text


def test_a_models_form_keeps_its_key_and_other_keys_and_anothers_change(form, model):
    extra = f'api_key = "{SECRET}"\nheaders.x-team = "blue"\nprices = {{ input = 3, output = 15 }}'
    make_agent(model, model_extra=extra)
    before, one, other = stored_settings("main"), form("/models/main/"), form("/models/main/")
    assert SECRET not in one.source

    moved = one.send(422, save="yes", base_url=f"{model.url}/other")
    assert "Enter this secret again" in moved.text
    one.send(save="yes", model="larger")
    assert stored_settings("main") == before | {"model": "larger"}
    assert "meanwhile" in other.send(409, save="yes").text
    form("/models/main/").send(save="yes", drop_key="on")
    assert connect("main").api_key == ""


def test_prices_are_set_and_cleared_in_their_fields(form, model):
    make_agent(model)
    form("/models/main/").send(save="yes", price_input=0.25, price_output=2, price_cache_read=0)
    form("/models/main/").send(save="yes")
    assert stored_settings("main")["prices"] == {"input": 0.25, "output": 2, "cache_read": 0}
    form("/models/main/").send(422, save="yes", price_output="")
    form("/models/main/").send(save="yes", price_input="", price_output="", price_cache_read="")
    assert "prices" not in stored_settings("main")


def test_a_model_is_removed_only_once_no_agent_or_fork_uses_it(admin, api, agent, model):
    for name in ("spare", "for-forks"):
        api.send("PUT", f"/models/{name}", {"settings": {"base_url": model.url, "model": "m"}})
    api.post("/sessions/fleet/forks", {"at": 1, "name": "what-if", "model": "for-forks"})

    assert "it serves fleet" in admin.post("/models/main/remove", headers=HTMX).text
    assert "it serves what-if" in api.send("DELETE", "/models/for-forks", expect=409)["detail"]
    assert admin.post("/models/spare/remove", headers=HTMX)["HX-Redirect"] == "/models/"

    assert [each["name"] for each in api.get("/models")["models"]] == ["for-forks", "main"]
    assert "settings.model_removed" in events(audit_log())[-1].stored
    api.send("DELETE", "/models/spare", expect=404)


def test_a_new_agent_opens_a_conversation_and_never_replaces_one(form, agent):
    new = form("/agents/new")
    assert "already" in new.send(409, name="fleet").text
    assert "1 to 64 letters" in new.send(422, name="my agent").text
    assert new.send(name="helper")["HX-Redirect"].startswith("/sessions/helper-")
    assert Agent.objects.get(name="helper").definition.memory


def test_a_form_that_is_left_alone_changes_nothing(form, agent):
    form(SETTINGS).send()
    for tool in ("get_status", "stop_instance", "delete_volume"):
        form(f"/agents/fleet/tools/{tool}/").send(save="yes")
    assert agent.versions.count() == 1


def test_two_peoples_changes_merge_unless_they_are_to_the_same_part(form, agent, api):
    one, other, third = form(SETTINGS), form(SETTINGS), form(SETTINGS)
    tool, same_tool = (form("/agents/fleet/tools/delete_volume/") for _ in range(2))
    one.send(instructions="First.\r\nSecond.", memory=None)
    api.post("/agents/fleet/rules", {"tool": "stop_instance", "then": "ask"})
    other.send(every="", cron="0 7 * * *", tokens_per_day=5000)
    tool.send(save="yes", description="Deletes one.")
    assert "changed “Instructions” meanwhile" in third.send(409, instructions="Mine.").text
    assert "the tool delete_volume" in same_tool.send(409, save="yes", select="a").text

    now = definition()
    assert (now.instructions, now.memory, now.max_steps) == ("First.\nSecond.", False, 7)
    assert (now.every, now.cron, len(now.rules)) == (None, "0 7 * * *", 1)
    assert (now.tools[2].description, now.tools[2].keep_keys) == ("Deletes one.", ("token",))
    served = api.get("/agents/fleet")
    assert served["budget"] == {"tokens_per_day": 5000, "cost_per_day": 0.1}
    assert api.get("/agents/fleet/tools")["tools"][2]["description"] == "Deletes one."


def test_a_mistake_is_named_by_its_field(form, agent):
    settings, tool = form(SETTINGS), form("/agents/fleet/tools/get_status/")
    assert settings.send(422, every="often").text.startswith("Every: Expected a duration")
    assert settings.send(422, cron="0 7 * * *").text.startswith("Give “Every” or “Cron”")
    assert settings.send(422, observe="stop_instance").text.startswith("Observe: An observation")
    assert tool.send(422, save="yes", url="ftp://x").text.startswith("Address: Expected an http")
    assert tool.send(422, parameters="{").text.startswith("Parameters: This is not JSON")
    assert tool.send(422, headers="no colon").text.startswith("Headers: Write one to a line")
    assert "Two tools" in tool.send(422, save="yes", name="stop_instance").text


def test_a_tested_tool_shows_exactly_what_a_run_then_sends_the_model(
    form, api, agent, model, tools
):
    tools.answers["/big"] = lambda asked: {"echo": asked.headers["authorization"], "x": "ab " * 900}
    new = form("/agents/fleet/tools/new")
    new.fields |= {"name": "big", "url": f"{tools.url}/big", "token": SECRET}
    shown = new.send().text
    assert "cut to 1,000 characters" in shown and SECRET not in shown
    assert len(definition().tools) == 3

    new.send(save="yes")
    assert SECRET not in form("/agents/fleet/tools/big/").source
    trial = api.post("/agents/fleet/tools/big/test", {})
    model.script(call("big"), say("Done."))
    run(Agent.objects.get())
    [read] = said(model.requests[1], "tool")
    assert re.sub(r"seq=\d+", "", read) == re.sub(r"seq=\d+", "", trial["text"])
    assert f"~{trial['tokens']} tokens" in shown
    assert tools.received[-1].headers["authorization"] == f"Bearer {SECRET}"


def test_a_tool_that_writes_is_tested_only_after_a_warning_and_is_audited(form, api, agent, tools):
    tool = form("/agents/fleet/tools/delete_volume/")
    assert "really sends" in tool.send(arguments='{"id": "v1"}').text
    api.post("/agents/fleet/tools/stop_instance/test", {"arguments": {"id": "i1"}}, 409)
    assert "'id' is a required" in tool.send(422, arguments="", confirm="yes").text
    assert tools.received == []

    tool.send(arguments='{"id": "v1"}', confirm="yes")
    assert [(each.method, each.target) for each in tools.received] == [("DELETE", "/volumes/v1")]
    entry = events(audit_log())[-1]
    assert (entry.actor, entry.body.action) == ("user:admin", "settings.tool_tested")


def test_the_history_says_who_changed_what_and_leads_back(form, admin, api, agent):
    form(SETTINGS).send(instructions="Keep the <b>fleet</b> healthy.")
    admin.post("/agents/fleet/tools/get_status/remove", {"version": 2})
    page = markup(admin.get("/agents/fleet/history/"))
    assert "Keep the <mark>&lt;b&gt;fleet&lt;/b&gt;</mark> healthy." in page
    assert "Version 3 admin" in words(page) and "The tool get_status was removed." in page
    assert '-name = "get_status"' in api.get("/agents/fleet/versions")["versions"][0]["diff"]

    back = "/agents/fleet/history/1/restore"
    assert admin.post(back, {"version": 2}, headers=HTMX).status_code == 409
    admin.post(back, {"version": 3})
    assert definition() == agent.definition and agent.versions.count() == 4


def test_redacting_instructions_erases_the_versions_that_held_them(form, api, agent):
    form(SETTINGS).send(instructions="Nothing private.")
    first = events(agent.main_session, "INSTRUCTIONS")[0]
    api.post("/redactions", {"events": [{"session": "fleet", "seq": first.seq}]})
    assert "healthy" not in str(list(agent.versions.values()))
    form(SETTINGS).send(every="5m")
    newer, older = api.get("/agents/fleet/versions")["versions"]
    assert newer["number"] == 3 and "redaction" in older["changes"][0]


def test_a_file_replaces_what_a_form_changed_and_both_say_so(form, model, tmp_path):
    make_agent(model)
    settings = form(SETTINGS)
    assert "also comes from a file" in settings.source
    settings.send(every="5m")
    (tmp_path / "fleet.toml").write_text(agent_file(model))
    call_command("apply", tmp_path / "fleet.toml", stdout=StringIO(), stderr=(notes := StringIO()))
    assert "replaces version 2 of fleet, which user:admin made" in notes.getvalue()
    assert definition().every is None
