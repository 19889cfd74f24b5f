"""An agent's own page: what wakes it, what it spends, what it can do, and what stops it."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agents_app.access import agent_for
from agents_app.definition.editing import key_of
from agents_app.models import Agent
from agents_app.oversight.budgets import WARN_AT, spent_today
from agents_app.pages.status import status_of
from agents_app.tools.toolbox import declared_tools
from sessions_app.access.policy import Principal, asking
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.log.masking import mask_text, mask_value

BUILT_IN = "built in"


@dataclass(frozen=True)
class ListedTool:
    """Without its address, which may hold a credential."""

    name: str
    description: str
    effect: str
    source: str


@require_safe
@never_cache
def show(request: HttpRequest, name: str) -> HttpResponse:
    principal = asking(request)
    agent = agent_for(principal, name)
    definition = agent.definition
    page = {
        "principal": principal,
        "agent": agent,
        "definition": definition,
        "status": status_of(agent, agent.main_session),
        "triggers": [mask_value(trigger.model_dump()) for trigger in definition.on],
        "spend": spent_today(agent),
        "instructions": mask_text(definition.instructions),
        "warn_at": round(WARN_AT * 100),
        "tools": tools_of(principal, agent),
        "rules": {key_of(rule): mask_value(rule.model_dump()) for rule in definition.rules},
    }
    return render(request, "agents/page.html", page)


def tools_of(principal: Principal, agent: Agent) -> list[ListedTool]:
    """An MCP server's tools are those that it offered to the latest run."""
    definition = agent.definition
    sources = {tool.name: "HTTP" if tool.url else "Python" for tool in definition.tools}
    listed = [
        ListedTool(name, mask_text(tool.spec.description), tool.effect, sources.get(name, BUILT_IN))
        for name, tool in declared_tools(definition).items()
    ]
    slots = now_in_force(agent.main_session) if principal.may_read("INSTRUCTIONS") else {}
    offered = instructions_in(slots).tools
    for server in definition.mcp:
        known = {spec.name: spec.description for spec in offered if server.offers(spec.name)}
        for name, words in (known or {f"{server.prefix}*": "Listed by the next run."}).items():
            listed.append(ListedTool(name, words, server.effect_of(name) or "not set", "MCP"))
    return sorted(listed, key=lambda tool: tool.source == BUILT_IN)
