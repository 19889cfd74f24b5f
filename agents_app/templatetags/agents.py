"""The state of agents, for pages whose own app may not import this one."""

from django import template
from django.http import QueryDict

from agents_app.access import agents_for
from agents_app.definition.fields import spoken
from agents_app.pages.agent_list import AgentList
from agents_app.pages.forwarded import read_forwarded
from agents_app.pages.status import AgentStatus, status_of
from agents_app.runs.queue import find_agent
from agents_app.setup.edit import missing_starter_rules
from sessions_app.access.policy import Principal
from sessions_app.models import Session

register = template.Library()
register.filter("spoken", spoken)
register.simple_tag(read_forwarded)
register.filter("missing_starter_rules", missing_starter_rules)


@register.simple_tag
def agent_status(session: Session) -> AgentStatus | None:
    return status_of(find_agent(session.agent), session) if session.agent else None


@register.simple_tag
def roster_of(principal: Principal, query: QueryDict) -> AgentList:
    return AgentList(principal, query.get("state"), query.get("agents"))


@register.simple_tag
def agent_names(principal: Principal) -> list[str]:
    return list(agents_for(principal).values_list("name", flat=True))


@register.simple_tag
def external_agents(principal: Principal) -> list[str]:
    return [agent.name for agent in agents_for(principal) if agent.definition.can.use_gateway]


@register.filter
def is_external(session: Session) -> bool:
    return bool(session.agent) and find_agent(session.agent).definition.can.use_gateway
