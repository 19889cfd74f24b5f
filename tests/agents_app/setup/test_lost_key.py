"""With another secret key, pages open and name each secret, and no mask is sent in place of one."""

import html
import re

import pytest

from agents_app.definition.stored import load_definition, lost_secrets_in
from agents_app.gateway.admit import authorise
from agents_app.models import Agent
from sessions_app.access.tokens import create_token
from sessions_app.llm.connections import connect
from sessions_app.masking.vault import SecretMissing
from sessions_app.models import Role
from tests.support.agents import apply_text, make_agent, run
from tests.support.model_server import call, say
from tests.support.pages import markup, signed_in, words

KEY, TOKEN, SHAPED = "model-key-4b8e2f6a1c", "tool-token-93d7e1b5", "sk-" + "A7b" * 12


@pytest.fixture
def use_key(settings):
    def use(key):
        settings.SECRET_KEY = key
        load_definition.cache_clear()
        lost_secrets_in.cache_clear()

    yield use
    use(settings.SECRET_KEY)


@pytest.fixture
def agent(db, model, tools, use_key):
    use_key("first")
    extra = f"""
        [[agents.fleet.tools]]
        name = "by_header"
        url = "{tools.url}/one"
        method = "GET"
        headers.Authorization = "Bearer {TOKEN}"
        [[agents.fleet.tools]]
        name = "by_address"
        url = "{tools.url}/two?api_key={TOKEN}"
        method = "GET"
        [[agents.fleet.rules]]
        tool = "by_*"
        when = "has(args.id) && args.id == '{SHAPED}'"
        then = "deny"
    """
    made = make_agent(model, extra, model_extra=f'api_key = "{KEY}"')
    model.script(say("Fine."))
    run(made)
    use_key("second")
    return made


def listed(client):
    section = re.search(r'id="lost-secrets".*?</section>', markup(client.get("/")), re.DOTALL)
    rows = re.findall(
        r'<p class="setting">(.*?)<a [^>]*href="([^"]*)"', section[0] if section else ""
    )
    return {words(text): html.unescape(link) for text, link in rows}


def test_every_page_opens_and_each_secret_is_entered_again_in_its_form(
    agent, admin, form, api, model, tools
):
    pages = ("", "settings/", "history/", "history/1/restore", "agent.toml")
    for path in ("/inbox/", "/models/", "/analytics/", "/sessions/fleet/", "/agents/new"):
        markup(admin.get(path))
    for path in pages:
        markup(admin.get(f"/agents/fleet/{path}"))
    api.get("/agents"), api.get("/models")
    assert "stopped until an admin" in markup(signed_in("viewer").get("/"))

    typing = {
        "Model main: API key": {"api_key": KEY},
        "Agent fleet: Bearer token of the tool by_header": {"token": TOKEN},
        "Agent fleet: Address of the tool by_address": {"url": f"{tools.url}/two?api_key={TOKEN}"},
        "Agent fleet: When of rule 1": {"when": "has(args.id)"},
    }
    for name in list(typing):
        links = listed(admin)
        assert links.keys() == typing.keys()
        assert "Another secret key" in run(Agent.objects.get(), "Look.").error
        form(links[name]).send(save="yes", **typing.pop(name))

    assert listed(admin) == {} and len(model.requests) == 1
    model.script(call("by_header"), say("Done."))
    assert run(Agent.objects.get(), "Look.").status == "done"
    assert [each.headers["authorization"] for each in tools.received] == [f"Bearer {TOKEN}"]


def test_no_test_or_gateway_request_goes_out_with_a_mask(agent, api, model, tools, use_key):
    use_key("first")
    rule = f"""rules = [{{ tool = "*", when = "args.id == '{SHAPED}'", then = "deny" }}]"""
    apply_text(f'[agents.support]\nmodel = "main"\nexternal = true\n{rule}')
    use_key("second")

    for path in ("/models/main/test", "/models/main/offered", "/agents/fleet/tools/by_header/test"):
        assert api.post(path, {}, 409)["code"] == "secret_missing"
    with pytest.raises(SecretMissing, match=r"rules\.0\.when"):
        authorise(f"Bearer {create_token('client', Role.AGENT, 'support')}", "support")
    assert (len(model.requests), tools.received) == (1, [])


def test_other_changes_leave_the_secrets_for_the_key_that_may_turn_up(agent, form, use_key):
    form("/agents/fleet/settings/").send(every="5m")
    form("/agents/fleet/tools/by_header/").send(save="yes", description="Looks.")
    form("/models/main/").send(save="yes", price_input=1, price_output=2)

    use_key("first")

    now = Agent.objects.get()
    assert (now.lost_secrets, connect("main").api_key) == ((), KEY)
    assert now.definition.tools[0].headers == {"Authorization": f"Bearer {TOKEN}"}
