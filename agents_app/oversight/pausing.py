"""Pausing and resuming agents. A run under way stops before its next call, and resumes there."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agents_app.models import Agent
from agents_app.oversight.alerts import raise_alert
from agents_app.runs.queue import clear_failures
from sessions_app.actions.sessions import require_same_pause, set_paused
from sessions_app.errors import Conflict
from sessions_app.log.append import CONSOLE, append, locked
from sessions_app.log.payloads import SystemAction
from sessions_app.masking.mask import mask_text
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
        agent.resumed_forks.clear()
    agent.refresh_from_db()
    return changed


def resume_agent(agent: Agent, *, actor: str, seen: int | None = None) -> bool:
    """Return whether it was paused. `seen` is the end of its main session as the caller saw it."""
    with locked(session := agent.main_session):
        row = Agent.objects.filter(pk=agent.pk, paused=True)
        if row.filter(retired=True).exists():
            raise Conflict(
                f"{agent.name} is retired. An admin must reinstate it first.", code="agent_retired"
            )
        if changed := bool(row.update(paused=False, pause_reason="")):
            resumed = SystemAction(action="agent resumed")
            require_same_pause(session, seen, resumed.action)
            append(session, resumed, actor=actor)
            # Runs that a pause put off were not missed.
            now = timezone.now()
            Agent.objects.filter(pk=agent.pk, next_run_at__lt=now).update(next_run_at=now)
            clear_failures(agent.runs.all())
    agent.refresh_from_db()
    return changed


def let_fork_run(fork: Session) -> bool:
    """Exempt a fork from its agent's pause, until the next one. Return whether that was needed."""
    paused = Agent.objects.select_for_update(no_key=True).filter(paused=True, retired=False)
    agent = paused.filter(name=fork.agent).first()
    if not (agent and agent.pauses(fork)):
        return False
    agent.resumed_forks.add(fork)
    return True


def set_all_paused(agents: QuerySet[Agent], paused: bool, *, actor: str) -> None:
    with transaction.atomic():
        for agent in agents.filter(retired=False).order_by("pk"):
            (pause_agent if paused else resume_agent)(agent, actor=actor)


def halt(agent: Agent, session: Session, reason: str, *, whole_agent: bool) -> None:
    """Pause an agent, or one session, that cannot work until a person acts, and tell them."""
    with locked(session):
        # A fork is an experiment, perhaps on another model, and says nothing about the agent.
        if whole_agent and not session.forked_from_id:
            if not pause_agent(agent, actor=CONSOLE, reason=reason, session=session):
                return
            subject = agent.name
        else:
            set_paused(session, True, actor=CONSOLE)
            subject = f"The session {session.name}"
        # Every halt is news, even if the alert for an earlier one is still open.
        text = f"{subject} is paused until you resume it. {reason}"
        key = f"halted:{session.pk}:{session.last_seq}"
        raise_alert(agent, session, text, key=key, severity="critical")
