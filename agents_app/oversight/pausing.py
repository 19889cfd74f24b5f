"""Pausing and resuming agents. A run under way stops before its next call, and resumes there."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agents_app.models import Agent
from agents_app.oversight.alerts import raise_alert
from agents_app.runs import dispatch, runnable
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.masking import mask_text
from sessions_app.log.payloads import SystemAction
from sessions_app.models import Session


def pause_agent(
    agent: Agent, *, actor: str, reason: str = "", session: Session | None = None
) -> bool:
    """Return whether it was running. The pause is logged in `session`, by default the main one."""
    session = session or agent.main_session
    reason = mask_text(reason[:2000]).replace("\0", "")
    with locked(session):
        row = Agent.objects.filter(pk=agent.pk, paused=False)
        if changed := bool(row.update(paused=True, pause_reason=reason)):
            details = {"reason": reason} if reason else {}
            append(session, SystemAction(action="agent paused", details=details), actor=actor)
    agent.refresh_from_db()
    return changed


def resume_agent(agent: Agent, *, actor: str) -> None:
    with locked(session := agent.main_session):
        row = Agent.objects.filter(pk=agent.pk, paused=True)
        if row.update(paused=False, pause_reason="", failed_runs=0):
            append(session, SystemAction(action="agent resumed"), actor=actor)
            # Runs that a pause put off were not missed.
            now = timezone.now()
            Agent.objects.filter(pk=agent.pk, next_run_at__lt=now).update(next_run_at=now)
            for run in runnable().filter(agent=agent):
                dispatch(run)
    agent.refresh_from_db()


def set_all_paused(agents: QuerySet[Agent], paused: bool, *, actor: str) -> None:
    with transaction.atomic():
        for agent in agents.order_by("pk"):
            (pause_agent if paused else resume_agent)(agent, actor=actor)


def halt_agent(agent: Agent, session: Session, reason: str) -> None:
    """Pause an agent that cannot work until a person acts, and tell that person."""
    if session.forked_from_id:
        return  # A fork is an experiment, perhaps on another model.
    with locked(session):
        if pause_agent(agent, actor=CONSOLE, reason=reason, session=session):
            text = f"{agent.name} is paused until you resume it. {reason}"
            raise_alert(agent, session, text, key="halted", severity="critical")
