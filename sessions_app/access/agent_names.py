"""Catches a mistyped agent in a token or a scope, which would otherwise match nothing."""

from difflib import get_close_matches

from django.db.models import F

from sessions_app.errors import Invalid
from sessions_app.models import Session


def check_agent(name: str) -> None:
    """Refuse a name that no agent has."""
    names = _agent_names()
    if name not in names:
        close = get_close_matches(name, names, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise Invalid(f"There is no agent {name[:64]}.{hint}", code="unknown_agent")


def check_agent_of_scope(scope: str) -> None:
    """Refuse `agent:NAME` with an unknown name, unless it is being prepared for a first agent."""
    if scope.startswith("agent:") and not scope.endswith("*") and _agent_names():
        check_agent(scope.removeprefix("agent:"))


def _agent_names() -> list[str]:
    """List the agents by their main sessions, which are named like them."""
    return list(Session.objects.filter(name=F("agent")).values_list("name", flat=True))
