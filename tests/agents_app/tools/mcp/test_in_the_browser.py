import html
import re

import httpx2
import pytest

from agents_app.models import Agent, OAuthValue
from tests.support.agents import events, make_agent, run
from tests.support.leaks import holders_of
from tests.support.model_server import call, say
from tests.support.oauth_mcp import guarded_server
from tests.support.pages import HTMX, markup, signed_in, words

PAGE = "/agents/fleet/mcp/desk/"


@pytest.fixture
def admin(model):
    make_agent(model, "memory = false")
    return signed_in("admin")


@pytest.fixture
def desk(admin):
    with guarded_server() as server:
        admin.post("/agents/fleet/mcp/new", {"name": "desk", "url": server.url, "oauth": "on"})
        yield server


def consent(admin):
    """Return the address to which the server sends the browser back."""
    link = re.search('href="(.*?)"', markup(admin.post(f"{PAGE}sign-in", headers=HTMX)))[1]
    return httpx2.get(html.unescape(link), trust_env=False).headers["location"]


def choose(admin, **effects):
    version = re.search(r'name="version" value="(\d+)"', markup(admin.get(PAGE)))[1]
    ticked = {"version": version, "is_listed": "yes", "tool": list(effects)}
    ticked |= {f"effect:{name}": effect for name, effect in effects.items()}
    assert admin.post(PAGE, ticked).status_code == 302


def result_of_counting(model):
    model.script(call("desk__count"), say("Done."))
    run(agent := Agent.objects.get())
    return events(agent.main_session, "TOOL_RESULT")[-1].body.text


def test_tools_and_effects_are_picked_from_the_live_list(admin, api, model, notes_over_http):
    url = notes_over_http.reach.split('"')[1]
    admin.post("/agents/fleet/mcp/new", {"name": "desk", "url": url, "token": "7f3a9c1e5b2d8046"})

    assert "add Keep a note." in words(markup(admin.get(PAGE)))
    choose(admin, **{"notes.find": "read", "wipe": "destructive"})
    run(Agent.objects.get())

    listed = api.get("/agents/fleet/mcp/desk/tools")["tools"]
    chosen = {each["name"]: each["effect"] for each in listed if each["is_chosen"]}
    assert chosen == {"notes.find": "read", "wipe": "destructive"}
    assert re.findall(r"desk__\w+", str(model.requests[0]["tools"])) == [
        "desk__notes__find",
        "desk__wipe",
    ]
    assert {each["authorization"] for each in notes_over_http.headers} == {
        "Bearer 7f3a9c1e5b2d8046"
    }


def test_oauth_signs_the_agent_in_renews_its_token_and_keeps_that_secret(admin, api, desk, model):
    assert "Sign in to see its tools" in markup(admin.get(PAGE))

    assert admin.get(consent(admin)).url == PAGE
    choose(admin, count="read")

    assert result_of_counting(model).startswith("Seven are open")
    first = desk.access.popitem()[0]
    assert result_of_counting(model).startswith("Seven are open")
    for token in (first, *desk.access, *desk.refresh):
        assert holders_of(token) == set()
    assert "settings.mcp_signed_in" in str(api.get("/audit"))


def test_once_its_access_is_revoked_the_agent_is_told_to_have_it_signed_in(admin, desk, model):
    admin.get(consent(admin))
    choose(admin, count="read")
    result_of_counting(model)

    desk.access.clear()
    desk.refresh.clear()

    assert "An admin must sign in" in result_of_counting(model)
    assert "Sign in to see its tools" in markup(admin.get(PAGE))


def test_only_the_browser_that_began_can_finish(admin, desk):
    answer = signed_in("admin").get(consent(admin))

    assert answer.status_code == 409 and desk.access == {}


def test_removing_the_server_forgets_its_tokens(admin, desk):
    admin.get(consent(admin))

    admin.post(f"{PAGE}remove", {"version": 2})
    admin.post("/agents/fleet/mcp/new", {"name": "desk", "url": desk.url, "oauth": "on"})

    assert "Sign in to see its tools" in markup(admin.get(PAGE))
    assert OAuthValue.objects.exists()  # The client's registration, which is used again.


def test_a_server_that_is_down_says_so_and_a_program_is_not_for_the_browser(
    admin, model, process, tools
):
    tools.answers["/mcp"] = (401, "No")
    admin.post("/agents/fleet/mcp/new", {"name": "desk", "url": f"{tools.url}/mcp"})
    assert "HTTP 401" in markup(admin.get(PAGE))

    make_agent(model, process.agent())

    assert admin.get("/agents/fleet/mcp/faulty/").status_code == 403
