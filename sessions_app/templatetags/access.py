"""Lets a template ask the policy."""

from django import template

from sessions_app.access.policy import Principal

register = template.Library()


@register.filter
def may_read(principal: Principal, event_type: str) -> bool:
    return principal.may_read(event_type)
