"""Connect an agent, and the pages of an external agent."""

import html
import os
import re
import shlex
from pathlib import Path

import pytest

from agents_app.models import Agent
from sessions_app.access.groups import save_group
from sessions_app.access.tokens import find_token
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_session
from sessions_app.llm.connections import connect
from sessions_app.models import ModelConnection, Token, User
from tests.agents_app.gateway.conftest import gateway, runner  # noqa: F401
from tests.support.agents import work
from tests.support.model_server import call, say
from tests.support.pages import HTMX, markup, words

NEW = {"name": "coder", "model": "new:anthropic", "model_id": "large", "api_key": "sk-made-up-key"}
SETTINGS = {"model": "main", "timezone": "UTC", "approval_timeout": "30m", "on_pause": "refuse"}


def secret_in(page):
    [secret] = set(re.findall(r"hc_[\w-]{43}", page))
    return secret


def arrival_in(page):
    return html.unescape(re.search(r'id="arrival"[^>]*hx-get="([^"]+)"', page)[1])


@pytest.fixture
def support(gateway):  # noqa: F811
    return gateway


def test_one_form_makes_the_model_the_agent_its_rules_and_its_token(admin, api):
    assert "/agents/connect" in markup(admin.get("/"))
    answer = admin.post("/agents/connect", NEW | {"starter_rules": "on", "any_model": "on"})

    definition, token = Agent.objects.get().definition, find_token(secret_in(markup(answer)))
    assert definition.external and definition.any_model and definition.rules
    assert connect(definition.model).spec.protocol == "anthropic"
    assert (token.role, token.agent) == ("agent", "coder")
    assert "no-store" in answer["Cache-Control"] and NEW["api_key"] not in markup(answer)
    offered = re.findall(r'data-copies="code-([\w-]+)"', markup(answer))
    assert offered == ["wrap", "claude", "anthropic", "pydantic-ai", "langchain", "opentelemetry"]
    assert token.name in str(api.get("/audit"))
    assert "hc_" not in markup(admin.get("/agents/coder/connect/"))


def test_the_page_says_so_while_a_held_call_would_notify_nobody(admin, api):
    assert "unnotified" in markup(admin.post("/agents/connect", NEW | {"starter_rules": "on"}))

    settings = {"url": "http://127.0.0.1:9/pager"}
    channel = {"service": "webhook", "settings": settings, "default": True}
    api.send("PUT", "/channels/pager", channel)

    assert "unnotified" not in markup(admin.get("/agents/coder/connect/"))


def test_the_wrap_command_needs_nothing_on_the_path(admin):
    page = markup(admin.post("/agents/connect", NEW))

    command = shlex.split(html.unescape(re.search(r'id="code-wrap"[^>]*>([^<]+)', page)[1]))
    program = command[command.index("wrap") - 1]
    assert Path(program).is_absolute() and os.access(program, os.X_OK)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"name": "no good"}, "a name of"),
        ({"name": "support"}, "already"),
        ({"model_id": ""}, "Model name"),
        ({"api_key": ""}, "API key"),
        ({"base_url": "ftp://x"}, "Address"),
        ({"model": "gone"}, "gone"),
    ],
)
def test_a_mistake_is_named_and_makes_nothing(admin, support, mistake, named):
    answer = admin.post("/agents/connect", NEW | mistake, headers=HTMX)
    assert answer.status_code in (400, 409, 422) and named in answer.text
    assert [table.objects.count() for table in (Agent, ModelConnection, Token)] == [1, 1, 1]


def test_the_page_turns_to_the_first_conversation(admin, support):
    arrival = arrival_in(markup(admin.get("/agents/support/connect/")))
    assert admin.get(arrival, headers=HTMX).status_code == 204

    (customer := support.customer()).say("Hello.", say("Hi."))
    assert admin.get(arrival, headers=HTMX)["HX-Redirect"] == customer.session.get_absolute_url()


def test_for_an_agent_in_use_only_the_new_tokens_request_turns_the_page(admin, support):
    support.customer().say("Hello.", say("Hi."))
    page = markup(admin.post("/agents/support/connect/"))
    support.customer().say("Good day.", say("Hi."))
    assert admin.get(arrival_in(page), headers=HTMX).status_code == 204

    support.token = secret_in(page)
    (customer := support.customer()).say("It is me.", say("Hi."))
    turned = admin.get(arrival_in(page), headers=HTMX)
    assert turned["HX-Redirect"] == customer.session.get_absolute_url()


def test_watch_pages_through_the_conversations_at_a_cost_that_does_not_grow(
    viewer, support, django_assert_max_num_queries
):
    for number in range(300):
        open_session(f"chat-{number}", agent="support")
    open_session("another-agents")
    support.customer(session="chat-7").say("Where is my parcel?", say("On its way."))

    assert 'href="/agents/support/watch/">Watch' in markup(viewer.get("/"))
    with django_assert_max_num_queries(50):
        page = markup(viewer.get("/agents/support/watch/"))
    listed = re.findall(r'class="listed session" href="/sessions/([^/]+)/', page)
    assert (len(listed), listed[0]) == (25, "chat-7")
    assert "Conversations 300" in words(page) and "On its way." in page
    assert "Conversations 11" in words(markup(viewer.get("/agents/support/watch/?q=chat-29")))
    assert "On its way." in markup(viewer.get("/agents/support/"))


def test_a_conversation_that_waits_for_a_person_comes_before_newer_ones(viewer, ask):
    ask("i-1", session=open_session("older", agent="fleet"))
    give_feedback(open_session("newer", agent="fleet"), "Go on.", actor="user:operator")

    shown = words(markup(viewer.get("/agents/fleet/watch/")))
    assert re.findall("older|newer|Needs a person", shown) == ["older", "Needs a person", "newer"]


def test_a_tool_that_was_seen_can_be_made_to_ask_first(admin, support, api):
    customer = support.customer()
    customer.say("Refund me.", call("refund", order=7))
    customer.give_results(say("Done."))
    work()
    assert "refund 1 call Ask first" in words(markup(admin.get("/agents/support/")))

    admin.post("/agents/support/ask-first", {"tool": "refund"})
    [rule] = Agent.objects.get().definition.rules
    assert (rule.tool, rule.then, rule.when) == ("refund", "ask", None)
    assert "refund 1 call 1 rule Asks first" in words(markup(admin.get("/agents/support/")))
    seen = {"name": "refund", "calls": 1, "rules": 1, "always": "ask"}
    assert api.get("/agents/support/seen-tools") == {"tools": [seen]}


def test_words_and_tools_are_kept_from_those_who_may_not_read_them(viewer, support):
    customer = support.customer()
    customer.say("My secret wish.", call("refund", order=7))
    customer.give_results(say("Granted."))
    work()
    User.objects.get(username="viewer").groups.add(save_group("few", ["RUN_ENDED"], actor="test"))

    for address in ("/agents/support/", "/agents/support/watch/"):
        assert not re.search("secret wish|Granted|refund", markup(viewer.get(address)))
    assert "Conversations 0" in words(markup(viewer.get("/agents/support/watch/?q=secret")))


def test_the_settings_form_sets_and_clears_the_gateways_keys(admin, support, api):
    api.send("PUT", "/models/small", {"settings": {"model": "small"}})
    keys = {"models": ["small"], "any_model": True, "client_key": True, "on_pause": "hold"}
    address = "/agents/support/settings/"

    admin.post(address, SETTINGS | keys | {"version": 1, "approval_timeout": "8h"})
    saved = api.get("/agents/support/definition")["definition"]
    assert {key: saved[key] for key in keys} == keys
    assert Agent.objects.get().definition.approval_timeout == 8 * 3600
    assert 'value="small" checked' in markup(admin.get(address))

    admin.post(address, SETTINGS | {"version": 2})
    definition = Agent.objects.get().definition
    assert not (definition.other_models or definition.any_model or definition.client_key)
    assert (definition.on_pause, definition.approval_timeout) == ("refuse", 1800)
