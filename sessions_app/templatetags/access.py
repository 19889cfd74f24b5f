"""Lets a template ask the policy."""

from django import template

from sessions_app.access.passkeys import passkeys_of
from sessions_app.access.policy import Principal
from sessions_app.access.sso import identity_of
from sessions_app.models import User

register = template.Library()


@register.filter
def may_read(principal: Principal, event_type: str) -> bool:
    return principal.may_read(event_type)


@register.filter
def needs_a_link(user: User) -> bool:
    """Whether the person has no way to sign in again by themselves."""
    return not (user.has_password or passkeys_of(user).exists() or identity_of(user))
