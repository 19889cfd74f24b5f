"""Trying, saving and removing a rule."""

import html
import re

import pytest

from agents_app.definition.rules import Rule
from agents_app.definition.starter_rules import STARTER_RULES
from agents_app.models import Agent
from agents_app.setup.edit import add_starter_rules, key_of, replace_rule
from sessions_app.errors import Conflict
from tests.support.agents import events, run
from tests.support.model_server import call, calls
from tests.support.pages import HTMX, markup, words

NEW = "/agents/fleet/rules/new/"
LIMIT = {"tool": "stop_*", "then": "deny", "max_per_run": "1", "when": "", "per": ""}
SAVE = {"save": "yes"}


def rules():
    return Agent.objects.get().definition.rules


def url_of(rule):
    return f"/agents/fleet/rules/{key_of(rule)}/"


def test_a_backtest_links_each_call_that_it_stops_and_saves_nothing(agent, model, tools, operator):
    tools.answers["/status"] = {"pending_tasks": 0}
    model.script(calls(call("stop_instance", id="i-1"), call("stop_instance", id="i-2")))
    run(agent)

    result = markup(operator.post(NEW, LIMIT, headers=HTMX))
    assert "stopped 1 of 2 past calls" in words(result)
    [link] = re.findall(r'href="([^"]*)"', result)
    assert link == f"/sessions/fleet/?at={events(agent.main_session, 'TOOL_STARTED')[-1].seq}"
    assert rules() == agent.definition.rules


def test_only_an_admin_saves_or_removes(agent, operator):
    assert 'name="save"' not in markup(operator.get(NEW))
    assert operator.post(NEW, LIMIT | SAVE).status_code == 403
    assert operator.post(url_of(rules()[0]) + "remove").status_code == 403
    assert rules() == agent.definition.rules


def test_a_rule_is_added_edited_and_removed_and_the_thread_hears_of_each(agent, admin):
    [first] = rules()
    assert "harness apply" in markup(admin.get(NEW))
    admin.post(NEW, LIMIT | SAVE)
    admin.post(url_of(first), {"tool": "stop_instance", "then": "ask", "cooldown": "10m"} | SAVE)
    assert [(rule.cooldown, rule.max_per_run) for rule in rules()] == [(600, None), (None, 1)]

    admin.post(url_of(rules()[0]) + "remove")
    assert [rule.tool for rule in rules()] == ["stop_*"]
    assert [e.actor for e in events(agent.main_session, "SETTINGS_CHANGED")] == ["user:admin"] * 3
    assert Agent.objects.get().definition.tools == agent.definition.tools


@pytest.mark.parametrize("per", ["90m", "1234567s"])
def test_saving_a_form_as_it_was_opened_changes_nothing(agent, admin, per):
    bounds = {"max_per_run": 0, "max_calls": 2, "per": per, "cooldown": "500ms"}
    rule = Rule(tool="stop_instance", requires="get_status", resource='args["id"]', **bounds)
    replace_rule(agent, None, rule, actor="user:admin")
    page = markup(admin.get(url_of(rule)))
    fields = re.findall(r'<input[^>]* name="(\w+)"[^>]* value="([^"]*)"', page)
    form = {name: html.unescape(value) for name, value in fields}
    form["then"] = re.search(r'<option value="(\w+)" selected', page)[1]

    assert admin.post(url_of(rule), form | SAVE).status_code == 302
    assert rules()[1] == rule


def test_a_bad_rule_is_refused_with_its_cause(agent, admin):
    for mistake, cause in (
        ({"when": "args.id =="}, "When:"),
        ({"tool": "stop_everything"}, "no tool stop_everything"),
        ({"max_calls": "3"}, "go together"),
        ({"cooldown": "soon"}, "Expected a duration"),
        ({"max_per_run": "many"}, "whole number"),
        ({"reason": "r" * 2001}, "2000"),
    ):
        answer = admin.post(NEW, LIMIT | SAVE | mistake, headers=HTMX)
        assert (answer.status_code, cause in answer.text) == (422, True), answer.text
    assert rules() == agent.definition.rules


def test_a_stale_form_never_overwrites_a_change(agent, admin):
    opened = url_of(rules()[0])
    admin.post(opened, LIMIT | SAVE)
    for late in (opened, opened + "remove", NEW):
        assert admin.post(late, LIMIT | SAVE, headers=HTMX).status_code == 409
    with pytest.raises(Conflict) as refused:
        replace_rule(agent, None, Rule(tool="get_status", then="ask"), actor="user:admin")
    assert refused.value.code == "edit_conflict"
    assert [rule.tool for rule in rules()] == ["stop_*"]


def test_the_starter_rules_are_added_once_even_if_one_was_edited(agent, admin):
    assert "Add the starter rules" in markup(admin.get("/agents/fleet/"))
    admin.post("/agents/fleet/starter-rules")
    assert list(rules()[1:]) == [rule for rule in STARTER_RULES if rule.tool == "*"]
    assert "Add the starter rules" not in markup(admin.get("/agents/fleet/"))

    edited = STARTER_RULES[0].model_dump(exclude_unset=True) | {"when": "command == 'rm'"}
    admin.post(url_of(STARTER_RULES[0]), edited | SAVE)
    assert add_starter_rules(Agent.objects.get(), actor="user:admin") == []
    assert len(events(agent.main_session, "SETTINGS_CHANGED")) == 2
