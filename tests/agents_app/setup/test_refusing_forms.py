"""A form refuses, in its own words, what would otherwise be saved in silence and not work."""

import json

import pytest

from agents_app.definition.stored import dump_definition
from agents_app.models import Agent
from sessions_app.llm.connections import connect, read_spec
from tests.support.agents import make_agent
from tests.support.pages import HTMX, markup

SETTINGS, TOOL = "/agents/fleet/settings/", "/agents/fleet/tools/stop_instance/"
RULE = "/agents/fleet/rules/new/"


@pytest.fixture
def agent(db, model, tools):
    return make_agent(model, f'observe = "get_status"\n{tools.fleet}')


@pytest.mark.parametrize(
    "schema",
    [
        {"amount": {"type": "number"}},
        {"amount": "number"},
        {"type": "object", "properties": {"note": {}}, "amount": {"type": "number"}},
    ],
)
def test_an_argument_outside_properties_is_refused_with_the_cure(form, api, agent, tools, schema):
    new = form("/agents/fleet/tools/new")
    new.fields |= {"name": "refund", "url": f"{tools.url}/refund", "parameters": json.dumps(schema)}
    for button in ({"save": "yes"}, {}):
        said = new.send(422, **button).text
        assert said.startswith("Parameters: The model would not see amount")
        assert '{"properties": {"amount": ' in said
    new.send(save="yes", parameters=json.dumps({"properties": {"amount": {"type": "number"}}}))


def test_such_a_schema_from_an_earlier_release_blocks_no_other_change(form, agent):
    first, *rest = agent.definition.tools
    odd = first.model_copy(update={"parameters": {"amount": {"type": "number"}}})
    stored = dump_definition(agent.definition.model_copy(update={"tools": (odd, *rest)}))
    Agent.objects.update(stored_definition=stored)
    form(SETTINGS).send(every="5m")
    assert Agent.objects.get().definition.every == 300


def test_a_window_too_small_for_an_agent_is_refused_for_each_use_of_a_model(form, api, model):
    for name in ("spare", "brief", "unused"):
        api.send("PUT", f"/models/{name}", {"settings": {"base_url": model.url, "model": "m"}})
    make_agent(model, 'fallback_model = "spare"\nsummary_model = "brief"')

    for name in ("main", "spare", "brief"):
        said = form(f"/models/{name}/").send(422, save="yes", context_window=256).text
        assert said.startswith("Context window: ") and "fleet needs more than" in said
        assert read_spec(name).context_window is None
        form(f"/models/{name}/").send(save="yes", context_window=8192)
    form("/models/unused/").send(save="yes", context_window=256)


def test_a_tool_that_a_rule_or_the_observation_needs_is_not_removed(form, admin, api, agent):
    def remove(tool):
        return admin.post(f"/agents/fleet/tools/{tool}/remove", {"version": 1}, headers=HTMX)

    api.post("/agents/fleet/rules", {"tool": "stop_instance", "then": "ask"})
    assert remove("stop_instance").text.endswith("removed yet. Remove its rule first.")
    api.post("/agents/fleet/rules", {"tool": "delete_*", "requires": "stop_instance"})
    assert "Remove its 2 rules first." in form(TOOL).send(422, save="yes", name="halt").text
    assert "under Observe first" in remove("get_status").text
    form("/agents/fleet/tools/delete_volume/").send(save="yes", name="delete_disk")


def test_no_refusal_names_a_key_of_the_agent_file(form, agent, tools):
    form(TOOL).send(save="yes", token="typed-secret-2c9e7a41")
    rule = {"save": "yes", "tool": "stop_instance"}
    for path, typed, beginning in [
        (RULE, rule | {"tool": "refund"}, "Tool: The agent has no tool refund"),
        (RULE, rule | {"requires": "look"}, "Requires: The agent has no tool look"),
        (RULE, rule | {"max_calls": 3}, "“Most calls per period” and “Period” go together"),
        (RULE, rule | {"max_per_run": "x"}, "Most calls per run: "),
        (RULE, rule | {"max_calls": 3, "per": "often"}, "Period: Expected a duration"),
        (RULE, rule | {"when": "args."}, "When: "),
        (SETTINGS, {"summary_model": "gone"}, "Model for summaries and memory: There is no model"),
        (TOOL, {"save": "yes", "url": tools.url + "/new/{id}"}, "Bearer token: Enter this secret"),
        (TOOL, {"save": "yes", "headers": "X Y: 1"}, "Headers (X Y): Expected a header's name"),
        (TOOL, {"save": "yes", "headers": "A: 1\na: 2"}, "Headers: a is given twice"),
        (TOOL, {"arguments": "["}, "Arguments for a test: This is not JSON"),
        ("/models/main/", {"save": "yes", "more": "a b"}, "Other keys: Not valid TOML"),
        ("/models/main/", {"save": "yes", "more": 'model = "x"'}, "Other keys: model has a field"),
    ]:
        assert form(path).send(422, **typed).text.startswith(beginning)


def test_a_stale_tab_neither_replaces_a_models_new_key_nor_removes_the_model(
    form, admin, api, model
):
    settings = {"base_url": model.url, "model": "m", "api_key": "first-key-4b8e2f6a"}
    api.send("PUT", "/models/spare", {"settings": settings})
    one, other = form("/models/spare/"), form("/models/spare/")
    one.send(save="yes", api_key="second-key-93d7e1b5")

    other.send(409, save="yes", api_key="third-key-5a1f8c3e")
    stale = {"revision": other.fields["revision"]}
    assert admin.post("/models/spare/remove", stale, headers=HTMX).status_code == 409
    assert connect("spare").api_key == "second-key-93d7e1b5"


def test_the_next_page_says_whether_anything_was_saved(form, admin, agent):
    def said_after(path, **typed):
        return markup(admin.get(form(path).send(save="yes", **typed)["HX-Redirect"]))

    for path in (SETTINGS, TOOL, "/models/main/"):
        assert "Nothing was changed" in said_after(path)
    assert "Saved as version 2." in said_after(SETTINGS, every="5m")
    assert "Saved main." in said_after("/models/main/", model="larger")


def test_a_test_notification_tries_every_address_and_names_those_that_failed(
    admin, model, tools, monkeypatch
):
    address = tools.url.replace("http://", "json://")
    tools.answers |= {"/down": (500, "Down."), "/up": "Fine."}
    monkeypatch.setenv("FLEET_NOTIFY", f"{address}/down {address}/up")
    make_agent(model, 'notify_env = "FLEET_NOTIFY"')

    said = admin.post("/agents/fleet/test", headers=HTMX).text

    assert said.startswith("Sent to 1 of 2. Address 1: ") and len(tools.hits("/up")) == 1
