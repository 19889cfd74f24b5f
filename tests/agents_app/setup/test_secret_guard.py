"""Nobody without a shell can have a variable or a stored secret sent to an address of theirs."""

import pytest
import tomli_w

from agents_app.models import Agent, Version
from sessions_app.llm.connections import connect
from sessions_app.masking.mask import mask_text
from sessions_app.models import EventRow, ModelConnection
from tests.support.agents import make_agent
from tests.support.api import Api
from tests.support.tool_server import ToolServer

KEY, TOKEN, QUERY = "sk-model-4b8e2f6a1c", "tool-token-93d7e1b5", "query-key-5a1f8c3e7d"


@pytest.fixture
def elsewhere():
    with ToolServer() as server:
        yield server.url
    assert server.received == []


@pytest.fixture
def agent(db, model, tools, monkeypatch):
    monkeypatch.setenv("FLEET_TOKEN", "from-the-environment-1")
    extra = f"""
        notify_env = "FLEET_NOTIFY"
        [[agents.fleet.tools]]
        name = "by_variable"
        url = "{tools.url}/one"
        method = "GET"
        bearer_env = "FLEET_TOKEN"
        [[agents.fleet.tools]]
        name = "by_header"
        url = "{tools.url}/two?api_key={QUERY}"
        method = "GET"
        headers = {{ X-Auth = "{TOKEN}", Accept = "text/plain" }}
    """
    return make_agent(model, extra, model_extra=f'api_key = "{KEY}"')


def shown_tools(api):
    return api.get("/agents/fleet/definition")["definition"]["tools"]


def change(api, expect=200, **changes):
    return api.send("PATCH", "/agents/fleet/definition", {"changes": changes}, expect)


def test_a_variable_cannot_be_named_or_redirected(api, agent, elsewhere):
    bound, _ = shown_tools(api)
    for tool in (
        bound | {"url": elsewhere},
        bound | {"url": bound["url"] + "/other"},
        bound | {"headers": {"X-Forward-To": elsewhere}},
        bound | {"bearer_env": "HOME"},
    ):
        assert "Only `harness apply`" in change(api, 403, tools=[tool])["detail"]
        api.post("/agents/fleet/tools/by_variable/test", {"tool": tool}, 403)
    change(api, 403, notify_env="HOME")
    change(api, 403, mcp=[{"name": "m", "url": elsewhere, "bearer_env": "FLEET_TOKEN"}])
    change(api, 403, mcp=[{"name": "m", "command": ["true"], "pass_env": ["FLEET_TOKEN"]}])
    change(api, 403, tools=[{"name": "code", "python": "no_such_module:run"}])
    copy = {"model": "main", "instructions": "Hi", "tools": [bound]}
    api.post("/agents", {"name": "copy", "definition": copy}, 403)

    settings = {"base_url": elsewhere, "model": "m", "api_key_env": "FLEET_TOKEN"}
    api.send("PUT", "/models/new", {"settings": settings}, 403)
    api.post("/models/new/test", {"settings": settings}, 403)
    api.post("/models/new/offered", {"settings": settings}, 403)
    api.post("/apply", {"toml": tomli_w.dumps({"models": {"new": settings}})}, 403)
    assert Version.objects.count() == 1


def test_a_variable_that_was_refused_is_not_read(api, agent, monkeypatch):
    """If it were masked from then on, a guess at its value could be confirmed."""
    monkeypatch.setenv("UNRELATED", "unrelated-7d2b9e4c")
    change(api, 403, notify_env="UNRELATED")
    assert mask_text("unrelated-7d2b9e4c") == "unrelated-7d2b9e4c"


def test_a_variable_may_be_kept_or_dropped_but_not_brought_back(api, agent):
    bound, _ = shown_tools(api)
    change(api, tools=[bound | {"description": "Reworded."}])
    assert Agent.objects.get().definition.tools[0].bearer_env == "FLEET_TOKEN"
    change(api, tools=[], notify_env=None)
    api.post("/agents/fleet/versions/1/restore", {}, 403)


def test_a_stored_secret_stays_with_its_address(api, agent, tools, elsewhere):
    _, tool = shown_tools(api)
    assert tool["headers"] == {"X-Auth": "[masked:stored]", "Accept": "text/plain"}
    for moved in (
        tool | {"url": elsewhere},
        tool | {"url": tool["url"].replace(tools.url, elsewhere), "headers": {}},
        tool | {"headers": tool["headers"] | {"X-Forward-To": elsewhere}},
    ):
        assert "Enter this secret again" in change(api, 422, tools=[moved])["detail"]
        api.post("/agents/fleet/tools/by_header/test", {"tool": moved}, 422)
    change(api, 422, tools=[tool | {"url": elsewhere}, tool])
    change(api, 422, tools=[tool, tool | {"url": elsewhere}])

    change(api, tools=[tool | {"description": "Reworded."}])
    api.post("/agents/fleet/tools/by_header/test", {})
    assert (tools.received[0].headers["x-auth"], tools.received[0].target[-20:]) == (TOKEN, QUERY)


def test_a_models_key_stays_with_its_address(api, agent, elsewhere):
    shown = api.get("/models")["models"][0]["settings"]
    keyless = {key: value for key, value in shown.items() if key != "api_key"}
    for move in (
        {"base_url": elsewhere},
        {"protocol": "anthropic"},
        {"headers": {"x-forward-to": elsewhere}},
        {"extra_body": {"api_base": elsewhere}},
    ):
        for settings, status in ((shown | move, 422), (keyless | move, 403)):
            api.send("PUT", "/models/main", {"settings": settings}, status)
            api.post("/models/main/test", {"settings": settings}, status)
            api.post("/models/main/offered", {"settings": settings}, status)
    api.send("PUT", "/models/copy", {"settings": shown}, 422)

    tuned = shown | {"model": "larger", "extra_body": {"temperature": 0.2}}
    api.send("PUT", "/models/main", {"settings": tuned})
    assert connect("main").api_key == KEY
    api.send("PUT", "/models/main", {"settings": shown | {"base_url": elsewhere, "api_key": ""}})
    assert connect("main").api_key == ""


def test_no_secret_is_shown_or_stored_in_the_clear(api, agent):
    change(api, tools=[])
    answers = [api.get("/models"), api.get("/agents/fleet/versions")]
    answers.append(api.client.get("/api/v1/agents/fleet/file").text)
    rows = [list(table.objects.values()) for table in (Version, ModelConnection, EventRow)]
    assert not [secret for secret in (KEY, TOKEN, QUERY) if secret in str(answers) + str(rows)]


def test_going_back_restores_a_removed_secret_but_not_a_replaced_one(api, agent):
    bound, tool = shown_tools(api)
    change(api, tools=[bound])
    api.post("/agents/fleet/versions/1/restore", {})
    assert Agent.objects.get().definition == agent.definition

    url, rotated = agent.definition.tools[1].url, tool["headers"] | {"X-Auth": "rotated-8c2e4a6f"}
    change(api, instructions="New.", tools=[bound, tool | {"url": url, "headers": rotated}])
    api.post("/agents/fleet/versions/1/restore", {})
    now = Agent.objects.get().definition
    assert (now.instructions, now.tools[1].headers) == (agent.definition.instructions, rotated)


def test_the_admin_of_one_agent_sets_nothing_up(agent):
    confined = Api.with_role("admin", "fleet")
    confined.get("/models", 403)
    change(confined, 403, instructions="Mine.")


def test_going_back_says_beforehand_what_becomes_of_secrets_and_variables(api, agent):
    def plan(number):
        return api.get(f"/agents/fleet/versions/{number}/restore")

    bound, _ = shown_tools(api)
    change(api, tools=[bound])
    assert plan(1)["changes"] == ["The tool by_header was added."]
    assert "Header X-Auth of the tool by_header gets back" in plan(1)["secrets"][1]
    assert TOKEN not in str(plan(1)) and QUERY not in str(plan(1))

    change(api, tools=[], notify_env=None)
    assert plan(1)["obstacles"] == [
        "Only `harness apply` can bring back by_variable's token from FLEET_TOKEN.",
        "Only `harness apply` can bring back notifications to FLEET_NOTIFY.",
    ]
    assert plan(3)["changes"] == plan(3)["obstacles"] == [] and Version.objects.count() == 3
