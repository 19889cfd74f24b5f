"""The demo's panel, for a thread page whose own app may not import this one."""

from typing import Any

from django import template

from harness_site.demo.panel import demo_agent_of, glance
from sessions_app.models import Session

register = template.Library()


@register.simple_tag
def demo_beside(session: Session) -> dict[str, Any] | None:
    agent = demo_agent_of(session)
    return glance(agent) if agent else None
