"""Puts an agent out of service. Nothing is deleted: its log stays, and it can be reinstated."""

from contextlib import suppress

from agents_app.loop.end import cancel_run
from agents_app.models import Agent
from agents_app.oversight.pausing import pause_agent
from sessions_app.errors import Conflict
from sessions_app.log.append import append, locked
from sessions_app.log.audit import audit
from sessions_app.log.payloads import SystemAction


def retire_agent(agent: Agent, *, actor: str) -> None:
    with locked(agent.main_session):
        pause_agent(agent, actor=actor)
        _set_retired(agent, True, actor)
    for run in agent.runs.filter(finished_at=None):
        with suppress(Conflict):  # It has just ended by itself.
            cancel_run(run, actor=actor)


def reinstate_agent(agent: Agent, *, actor: str) -> None:
    """Bring a retired agent back, paused."""
    with locked(agent.main_session):
        _set_retired(agent, False, actor)


def _set_retired(agent: Agent, retired: bool, actor: str) -> None:
    if Agent.objects.filter(pk=agent.pk).exclude(retired=retired).update(retired=retired):
        verb = "retired" if retired else "reinstated"
        append(agent.main_session, SystemAction(action=f"agent {verb}"), actor=actor)
        audit(actor, f"settings.agent_{verb}", agent.name)
    agent.refresh_from_db()
