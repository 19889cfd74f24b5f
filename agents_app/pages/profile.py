"""An agent's own page: what wakes it, what it spends, what it can do, and what stops it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agents_app.access import agent_for
from agents_app.oversight.budgets import WARN_AT, spent_today
from agents_app.oversight.channels.routing import default_channels
from agents_app.pages.conversations import conversation_page
from agents_app.pages.monitors import monitor_list
from agents_app.pages.prices import unpriced_models
from agents_app.pages.seen_tools import DAYS, seen_tools
from agents_app.pages.status import status_of
from agents_app.rehearsal.access import may_read_cases
from agents_app.setup.edit import key_of
from agents_app.tools.inventory import tools_of
from sessions_app.access.policy import principal_of
from sessions_app.masking.mask import mask_text, mask_value

CONVERSATIONS = 5
CASES = 5


@require_safe
@never_cache
def show(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_for(principal, name)
    definition = agent.definition
    spend = spent_today(agent)
    page: dict[str, object] = {
        "principal": principal,
        "agent": agent,
        "definition": definition,
        "status": status_of(agent, agent.main_session),
        "triggers": [mask_value(trigger.model_dump()) for trigger in definition.on],
        "default_channels": default_channels() if definition.notify is None else [],
        "spend": spend,
        "unpriced": unpriced_models(definition, spend),
        "instructions": mask_text(definition.instructions),
        "warn_at": round(WARN_AT * 100),
        "rules": {key_of(rule): mask_value(rule.model_dump()) for rule in definition.rules},
    }
    page |= monitor_list(principal, agent)
    if may_read_cases(principal):
        cases = agent.cases.select_related("session").order_by("-pk")
        page |= {"cases": cases[:CASES], "case_count": cases.count()}
    if definition.can.use_gateway:
        page |= {"tools": seen_tools(principal, agent), "days": DAYS}
        page |= conversation_page(principal, agent, size=CONVERSATIONS)
    else:
        page["tools"] = tools_of(principal, agent)
    return render(request, "agents/page.html", page)
