"""The state of agents, for pages whose own app may not import this one."""

from django import template
from django.http import QueryDict

from agents_app.definition.fields import spoken
from agents_app.pages.roster import Roster
from agents_app.pages.status import Status, status_of
from agents_app.runs import find_agent
from sessions_app.access.policy import Principal
from sessions_app.models import Session

register = template.Library()
register.filter("spoken", spoken)


@register.simple_tag
def agent_status(session: Session) -> Status | None:
    return status_of(find_agent(session.agent), session) if session.agent else None


@register.simple_tag
def roster_of(principal: Principal, query: QueryDict) -> Roster:
    return Roster(principal, query.get("state"), query.get("agents"))
