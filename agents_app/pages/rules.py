"""The form that adds or edits a rule, tries it on past calls, and saves or removes it."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import ValidationError

from agents_app.access import agent_for, approval_for, require_backtests
from agents_app.definition.fields import typed_duration
from agents_app.definition.rules import Rule
from agents_app.oversight.backtest import MAX_CALLS, backtest
from agents_app.oversight.narrowing import AskedCall
from agents_app.pages.outcomes import reporting_the_version
from agents_app.pages.wording import in_the_forms_words, with_labels
from agents_app.setup.edit import add_starter_rules, find_rule, replace_rule
from agents_app.setup.places import RULE_LABELS
from agents_app.tools.inventory import tools_of
from sessions_app.access.policy import principal_of
from sessions_app.errors import Conflict, Invalid, explain
from sessions_app.masking.mask import mask_value
from sessions_app.models import Role
from sessions_app.pages.forms import cleaned
from sessions_app.pages.responses import done, go_to

_DURATIONS = ("per", "cooldown")
_DESTRUCTIVE = "The tool is destructive, so it asks unless a rule allows the call."


class RuleForm(forms.Form):
    """Reads the fields. What makes a rule valid is for `Rule` to say, as in an agent file."""

    tool = forms.CharField()
    when = forms.CharField(required=False)
    then = forms.CharField()
    reason = forms.CharField(required=False)
    max_per_run = forms.IntegerField(
        label=RULE_LABELS["max_per_run"], required=False, max_value=10**9
    )
    max_calls = forms.IntegerField(label=RULE_LABELS["max_calls"], required=False, max_value=10**9)
    per = forms.CharField(required=False)
    cooldown = forms.CharField(required=False)
    requires = forms.CharField(required=False)
    resource = forms.CharField(required=False)

    def rule(self) -> Rule:
        given = {
            key: value.replace("\r\n", "\n") if isinstance(value, str) else value
            for key, value in cleaned(self).items()
            if value not in ("", None)
        }
        try:
            return Rule.model_validate(given)
        except ValidationError as error:
            raise Invalid(with_labels(explain(error.errors()), RULE_LABELS)) from None


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, name: str, key: str = "") -> HttpResponse:
    """Show a rule's form, then backtest the rule (an operator may) or save it (only an admin)."""
    principal = principal_of(request)
    saving = "save" in request.POST
    agent = agent_for(principal, name, Role.ADMIN if saving else Role.OPERATOR)
    page: dict[str, Any] = {"principal": principal, "agent": agent}

    if request.method == "GET":
        values = _as_typed(find_rule(agent, key)) if key else {"then": "ask"}
        page |= {
            "is_new": not key,
            "values": values if principal.is_admin else mask_value(values),
            "tools": tools_of(principal, agent),
        }
        return render(request, "agents/edit_rule.html", page)

    rule = RuleForm(request.POST).rule()
    if saving:
        with in_the_forms_words(name, RULE_LABELS), reporting_the_version(request, agent):
            replace_rule(agent, find_rule(agent, key) if key else None, rule, actor=principal.actor)
        return go_to(request, reverse("agent", args=[name]) + "#rules")
    require_backtests(principal)
    page |= {"rule": rule, "result": backtest(agent, rule), "max_calls": MAX_CALLS}
    return render(request, "agents/backtest.html", page)


@require_http_methods(["GET", "POST"])
def narrow(request: HttpRequest, approval_id: str, place: int) -> HttpResponse:
    """Propose an exception to a rule on a card, under its backtest. Saving decides no request."""
    principal = principal_of(request)
    approval = approval_for(principal, approval_id, Role.ADMIN)
    require_backtests(principal)
    agent, asked = approval.agent, AskedCall.of(approval)
    if (old := asked.rule_at(place)) is None:
        raise Conflict(
            "This rule has been changed or removed since it asked. See the agent's page.",
            code="edit_conflict",
        )
    new = RuleForm(request.POST).rule() if request.method == "POST" else asked.narrowed(old) or old
    if "save" in request.POST:
        if new == old:
            raise Invalid("The rule is as it was, so nothing was saved. Change its condition.")
        with in_the_forms_words(agent.name, RULE_LABELS):
            replace_rule(agent, old, new, actor=principal.actor)
        return go_to(request, f"{approval.session.get_absolute_url()}?at={approval.request_seq}")

    tools = tools_of(principal, agent)
    is_destructive = any(t.name == approval.tool and t.effect == "destructive" for t in tools)
    result = backtest(agent, new)
    still = {each.start.event_id for each in result.stopped}
    page = {
        "principal": principal,
        "agent": agent,
        "tools": tools,
        "asked": asked,
        "is_proposed": new != old,
        "values": _as_typed(new),
        "judgement": asked.judged_with(old, new, _DESTRUCTIVE if is_destructive else ""),
        "result": result,
        "freed": [c for c in backtest(agent, old).stopped if c.start.event_id not in still],
        "max_calls": MAX_CALLS,
    }
    template = "agents/backtest.html" if request.method == "POST" else "agents/edit_rule.html"
    return render(request, template, page)


@require_POST
def remove(request: HttpRequest, name: str, key: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.ADMIN)
    with in_the_forms_words(name, RULE_LABELS):
        replace_rule(agent, find_rule(agent, key), None, actor=principal.actor)
    return done(request, reverse("agent", args=[name]))


@require_POST
def add_starter_set(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    with in_the_forms_words(name, RULE_LABELS):
        add_starter_rules(agent_for(principal, name, Role.ADMIN), actor=principal.actor)
    return done(request, reverse("agent", args=[name]) + "#rules")


def _as_typed(rule: Rule) -> dict[str, str]:
    given = rule.model_dump(exclude_none=True)
    return {
        key: typed_duration(value) if key in _DURATIONS else str(value)
        for key, value in given.items()
    }
