"""Queues runs and dispatches them.

A session has at most one at a time, which later requests join.
"""

from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from agents_app.models import Agent, Run, Watch
from sessions_app.actions.feedback import name_conversation
from sessions_app.actions.sessions import require_steerable
from sessions_app.db.prepared import prepared
from sessions_app.errors import Conflict, NotFound
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft, Event, new_id
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Session
from sessions_app.values import checked_message
from sessions_app.work.dispatch import RUNS, dispatch_task
from sessions_app.work.jobs import SOON

SHORT_RUN = timedelta(seconds=20)


@prepared
def _agents_named(name: str) -> QuerySet[Agent]:
    return Agent.objects.filter(name=name)


@prepared
def _unfinished_runs(session_id: int) -> QuerySet[Run]:
    return Run.objects.filter(session_id=session_id, finished_at=None)


@prepared
def latest_runs(session_id: int) -> QuerySet[Run]:
    """The session's last two, newest first."""
    return Run.objects.filter(session_id=session_id).order_by("-created_at")[:2]


def find_agent(name: str) -> Agent:
    found = _agents_named(name) if name.isprintable() else []
    if not found:
        raise NotFound(f"There is no agent {name[:64]!r}. Define it with `harness apply`.")
    return found[0]


def require_runnable(agent: Agent) -> None:
    if not agent.definition.can.be_run:
        raise Conflict(
            f"{agent.name} is external: only its own client can run it. Feedback reaches it with "
            "that client's next request.",
            code="agent_external",
        )


def active_run(session: Session) -> Run | None:
    return next(iter(_unfinished_runs(session.pk)), None)


def is_unattended(run: Run) -> bool:
    """Tell whether no person started the run, so that nobody would notice a missing answer."""
    return run.trigger in ("schedule", "trigger")


def runnable() -> QuerySet[Run]:
    """The runs that a worker may take, once they are due."""
    unfinished = Run.objects.filter(finished_at=None).exclude(status=Run.Status.WAITING)
    resumed_forks = Agent.resumed_forks.through.objects.values("session")
    unpaused = Q(agent__paused=False) | Q(session__in=resumed_forks)
    return unfinished.filter(unpaused, session__paused=False)


def runs_under_way() -> int:
    return runnable().filter(due_at__lte=timezone.now() + SOON).count()


def sessions_in_mid_run() -> set[int]:
    """Return the ids of sessions that are about to grow again, whose jobs may as well wait.

    A session that another agent watches is left out.
    """
    return {run.session_id for run in _running_unwatched(timezone.now() - SHORT_RUN)}


@prepared
def _running_unwatched(since: datetime) -> QuerySet[Run]:
    runs = Run.objects.filter(finished_at=None, status=Run.Status.RUNNING, due_at__gt=since)
    return runs.exclude(session__name__in=Watch.objects.values("source")).only("session")


def run_now(
    agent: Agent, *, actor: str, session: Session | None = None, text: str | None = None
) -> Run:
    """Start a run at once, or join the one under way. `text` is logged as a user message."""
    session = session or agent.main_session
    if session.agent != agent.name:
        raise Conflict(
            f"The session {session.name} does not belong to the agent {agent.name}.",
            code="wrong_agent",
        )
    if agent.pauses(session):
        raise Conflict(f"The agent {agent.name} is paused. Resume it first.", code="agent_paused")
    if session.paused:
        raise Conflict(
            f"The session {session.name} is paused. Resume it first.", code="session_paused"
        )
    with locked(session):
        run = wake(agent, session, "manual")
        if text is not None:
            message = UserMsg(text=checked_message(text))
            draft = Draft(message, run_id=run.id, correlation_id=run.correlation_id)
            [event] = append(session, draft, actor=actor)
            name_conversation(session, text)
            run.wake_seq = event.seq
            run.save(update_fields=["wake_seq"])
    return run


def wake(agent: Agent, session: Session, trigger: str, cause: Event | None = None) -> Run:
    """Have a run start now, and not end before it has read `cause`. Call under the lock."""
    require_runnable(agent)
    require_steerable(session)
    run = active_run(session) or new_run(agent, session, trigger, cause=cause)
    if run.generation == 0 or run.trigger == "schedule":
        # Now that someone has asked for it, it is neither put off nor skipped.
        run.trigger, run.due_at = trigger, timezone.now()
    if cause:
        if run.generation == 0 and run.correlation_id == run.id and not run.wake_seq:
            run.correlation_id = cause.correlation_id or run.id
        run.wake_seq = cause.seq
    run.save(update_fields=["trigger", "due_at", "wake_seq", "correlation_id"])
    dispatch(run)
    return run


def new_run(
    agent: Agent,
    session: Session,
    trigger: str,
    *,
    cause: Event | None = None,
    due_at: datetime | None = None,
) -> Run:
    run_id = new_id()
    earlier = latest_runs(session.pk)
    return Run.objects.create(
        id=run_id,
        agent=agent,
        session=session,
        trigger=trigger,
        correlation_id=(cause and cause.correlation_id) or run_id,
        due_at=due_at or timezone.now(),
        failures=earlier[0].failures if earlier else 0,
        after_seq=cause.seq - 1 if cause else session.last_seq,
    )


def clear_failures(runs: QuerySet[Run]) -> None:
    """Forget the failures among these runs and retry them now, since a person has stepped in."""
    runs.filter(failures__gt=0).update(failures=0)
    hasten_retries(runs)
    for run in runs.filter(finished_at=None):
        dispatch(run)


def hasten_retries(runs: QuerySet[Run]) -> int:
    return runs.filter(finished_at=None, trigger="retry", generation=0).update(
        due_at=timezone.now()
    )


def dispatch(run: Run) -> None:
    """Send the run to a worker now, rather than at the scheduler's next sweep."""
    dispatch_task("advance_run", run.id, RUNS)
