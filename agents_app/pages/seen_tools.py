"""The tools that an agent has been seen to call, and the button that makes one ask first."""

import time
from dataclasses import dataclass
from glob import escape

from django import forms
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from agents_app.access import agent_for
from agents_app.analytics import rollups
from agents_app.analytics.counting import OTHER_TOOL
from agents_app.analytics.tally import merged
from agents_app.definition.rules import Rule
from agents_app.models import Agent
from agents_app.setup.edit import replace_rule
from sessions_app.access.policy import Principal, principal_of
from sessions_app.models import Role
from sessions_app.pages.forms import cleaned
from sessions_app.pages.responses import done

DAYS = 30
MAX_TOOLS = 200


@dataclass(frozen=True)
class SeenTool:
    name: str
    calls: int
    rules: int
    """How many rules cover it."""
    always: str | None
    """`ask` or `deny`, if a rule does so for every call."""


class AskFirstForm(forms.Form):
    tool = forms.CharField(max_length=64)


def seen_tools(principal: Principal, agent: Agent) -> list[SeenTool]:
    """List the most called first, from analytics' counts for the last `DAYS` days."""
    if not principal.may_read("TOOL_CALL"):
        return []
    now, rules = int(time.time()), agent.definition.rules
    hours = rollups.read(agent.name, rollups.HOUR, now - DAYS * 86_400, now + 1)
    counts = merged(tally for _, tally in hours)["tool_calls"]
    names = sorted(counts.keys() - {OTHER_TOOL}, key=lambda name: (-counts[name], name))
    seen = []
    for name in names[:MAX_TOOLS]:
        covering = [rule for rule in rules if rule.covers(name)]
        firm = {rule.then for rule in covering if not (rule.when or rule.has_bounds)}
        always = next((then for then in ("deny", "ask") if then in firm), None)
        seen.append(SeenTool(name, round(counts[name]), len(covering), always))
    return seen


@require_POST
def ask_first(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.ADMIN)
    tool = cleaned(AskFirstForm(request.POST))["tool"]
    rule = Rule(tool=escape(tool), then="ask", reason=f"Every call of {tool} is approved first.")
    replace_rule(agent, None, rule, actor=principal.actor)
    return done(request, reverse("agent", args=[name]))
