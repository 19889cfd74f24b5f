"""Finds cases and rehearsals for a principal, refusing those that are out of its reach."""

from agents_app.access import agent_for
from agents_app.models import Agent, Rehearsal
from agents_app.rehearsal.candidates import Candidate, candidate_with
from sessions_app.access.event_types import grantable_types
from sessions_app.access.policy import Principal
from sessions_app.errors import NotFound
from sessions_app.models import Role
from sessions_app.values import JsonObject

OPERATORS_KEYS = {"instructions", "model"}
"""What an operator may try. Trying any other key, like saving one, is for an admin."""


def may_read_cases(principal: Principal) -> bool:
    """A case, or a reply to its request, may quote any event of the session."""
    return principal.may_read(*grantable_types())


def require_cases(principal: Principal, role: Role) -> None:
    principal.require(role)
    principal.require_reading("A case or a rehearsal", *grantable_types())


def agent_with_cases(principal: Principal, name: str, role: Role = Role.VIEWER) -> Agent:
    require_cases(principal, role)
    return agent_for(principal, name, role)


def rehearsal_for(principal: Principal, rehearsal_id: str, role: Role = Role.VIEWER) -> Rehearsal:
    require_cases(principal, role)
    rows = Rehearsal.objects.select_related("agent", "session")
    rehearsal = rows.filter(pk=rehearsal_id).first() if rehearsal_id.isprintable() else None
    if rehearsal is None:
        raise NotFound(f"There is no rehearsal {rehearsal_id[:64]!r}.")
    principal.require_agent(rehearsal.agent.name)
    return rehearsal


def candidate_for(principal: Principal, agent: Agent, changes: JsonObject) -> Candidate:
    if changes.keys() - OPERATORS_KEYS:
        principal.require_every_agent("Trying other keys than instructions and model", Role.ADMIN)
    return candidate_with(agent, changes)
