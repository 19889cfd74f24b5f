"""What an agent is doing in one of its sessions, as the pages say it."""

from dataclasses import dataclass
from datetime import datetime

from agents_app.models import Agent, Run
from sessions_app.connections import read_spec
from sessions_app.errors import NotFound
from sessions_app.models import Session

_WHILE: dict[str, tuple[str, str]] = {
    Run.Status.QUEUED: ("Starting", "busy"),
    Run.Status.RUNNING: ("Running", "busy"),
    Run.Status.WAITING: ("Waiting", "waiting"),
    Run.Status.FAILED: ("Last run failed", "failed"),
}


@dataclass(frozen=True)
class Status:
    agent: Agent
    state: str
    tone: str
    model: str
    label: str
    """What a reader must know about the model, such as that it is a stand-in."""
    trouble: str
    next_run_at: datetime | None


def status_of(agent: Agent, session: Session) -> Status:
    run = Run.objects.filter(session=session).order_by("-created_at").first()
    paused = agent.paused or session.paused
    state, tone = _WHILE.get(run.status if run else "", ("Idle", "idle"))
    trouble = run.error if run and run.status == Run.Status.FAILED else ""
    if paused:
        state, tone = "Paused", "waiting"
        trouble = (agent.paused and agent.pause_reason) or trouble

    model, label = session.model or agent.definition.model, ""
    try:
        spec = read_spec(model)
        model, label = spec.model, spec.label
    except NotFound as missing:
        trouble = str(missing)

    scheduled = session.name == agent.name and not paused
    return Status(
        agent, state, tone, model, label, trouble, agent.next_run_at if scheduled else None
    )
