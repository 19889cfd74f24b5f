"""What an agent is doing in one of its sessions, as the pages say it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from agents_app.models import Agent, Run
from agents_app.pages.held import Held, held_in
from agents_app.runs.model_choice import model_of
from agents_app.runs.queue import active_run, latest_runs
from sessions_app.errors import NotFound
from sessions_app.llm.connections import read_spec
from sessions_app.log.read import rows_of
from sessions_app.models import Session

_WHILE: dict[str, tuple[str, str]] = {
    Run.Status.QUEUED: ("Starting", "busy"),
    Run.Status.RUNNING: ("Running", "busy"),
    Run.Status.WAITING: ("Waiting", "waiting"),
    Run.Status.FAILED: ("Last run failed", "failed"),
}
_PAUSES = {
    (True, False): "Agent paused",
    (False, True): "Session paused",
    (True, True): "Agent and session paused",
}


@dataclass(frozen=True)
class Skips:
    """Scheduled runs that were skipped. They leave nothing in the log, so rows are counted."""

    count: int
    last_at: datetime
    reason: str
    """Empty if nothing had changed."""


@dataclass(frozen=True)
class AgentStatus:
    agent: Agent
    session: Session
    state: str
    tone: str
    model: str
    label: str
    """What a reader must know about the model, such as that it is a stand-in."""
    trouble: str
    next_run_at: datetime | None
    held: Sequence[Held] = ()
    """The requests that wait at the gateway."""

    @cached_property
    def is_agent_paused(self) -> bool:
        """Whether a pause of the whole agent stops this session."""
        return self.agent.pauses(self.session)

    @property
    def connected(self) -> int:
        return sum(held.is_connected for held in self.held)

    @cached_property
    def run(self) -> Run | None:
        """The run under way. A scheduled one counts once it is clear that it is not skipped."""
        run = active_run(self.session)
        if run and run.trigger == "schedule":
            return run if rows_of(self.session).filter(run_id=run.id).exists() else None
        return run

    @cached_property
    def skips(self) -> Skips | None:
        """The runs that were skipped since the last one that the thread shows."""
        last = next((run for run in latest_runs(self.session.pk) if run.finished_at), None)
        if last is None or last.status != Run.Status.SKIPPED or self.run:
            return None
        ended = Run.objects.filter(session=self.session).exclude(finished_at=None)
        ended = ended.order_by("-created_at")
        unlike = ended.exclude(status=Run.Status.SKIPPED, error=last.error).first()
        alike = ended.filter(created_at__gt=unlike.created_at) if unlike else ended
        return Skips(alike.count(), last.created_at, last.error)


def status_of(agent: Agent, session: Session) -> AgentStatus:
    runs = iter(latest_runs(session.pk))
    run, retry_at = next(runs, None), None
    if run and run.is_pending_retry:
        # Until the retry starts, the failure that called for it is the news.
        retry_at = run.due_at
        run = next(runs, None)
    by_agent = agent.pauses(session)
    paused = by_agent or session.paused
    state, tone = _WHILE.get(run.status if run else "", ("Idle", "idle"))
    trouble = run.error if run and run.status == Run.Status.FAILED else ""
    if run and run.status == Run.Status.QUEUED and run.waiting_for:
        state = f"Waiting for {run.waiting_for}"
    is_external = agent.definition.can.use_gateway
    held = held_in(session, is_agent_paused=by_agent) if is_external else []
    if agent.retired:
        state, tone, trouble = "Retired", "waiting", ""
    elif paused:
        state, tone = _PAUSES[by_agent, session.paused], "waiting"
        trouble = (by_agent and agent.pause_reason) or trouble
    elif held:
        is_asking = any(each.waits_for == "approval" for each in held)
        state, tone = "Waiting for approval" if is_asking else "Held", "waiting"

    model, label = model_of(agent.definition, session), ""
    try:
        spec = read_spec(model)
        model, label = spec.model, spec.label
    except NotFound as missing:
        trouble = str(missing)
    if agent.lost_secrets and not agent.retired:
        trouble = "It is stopped until an admin enters again the secrets that it has lost."

    scheduled = session.name == agent.name and tone != "waiting"
    times = [agent.next_run_at if scheduled else None, None if paused else retry_at]
    next_run_at = min(filter(None, times), default=None)
    return AgentStatus(agent, session, state, tone, model, label, trouble, next_run_at, held)
