"""The state of agents, for pages whose own app may not import this one."""

from django import template

from agents_app.access import agents_for
from agents_app.definition.fields import spoken
from agents_app.models import Agent
from agents_app.pages.status import Status, status_of
from sessions_app.access.policy import Principal
from sessions_app.models import Session

register = template.Library()
register.filter("spoken", spoken)


@register.simple_tag
def agent_status(session: Session) -> Status | None:
    agent = Agent.objects.filter(name=session.agent).first()
    return status_of(agent, session) if agent else None


@register.simple_tag
def agent_statuses(principal: Principal) -> list[Status]:
    """Each agent in its main session."""
    agents = {agent.name: agent for agent in agents_for(principal)}
    mains = principal.sessions().filter(name__in=agents).order_by("name")
    return [status_of(agents[session.name], session) for session in mains]


@register.filter
def count_paused(statuses: list[Status]) -> int:
    return sum(status.agent.paused for status in statuses)
