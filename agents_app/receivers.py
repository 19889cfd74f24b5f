"""What agents do at the hooks of `sessions_app`. `apps.py` connects each function.

They take `**details` because a program may still send them a released signal, with any arguments.
"""

from agents_app.access import require_user
from agents_app.loop.summaries import summarise_soon
from agents_app.models import Run
from agents_app.oversight.alerts import open_alert
from agents_app.oversight.pausing import let_fork_run
from agents_app.runs.instructions import changed_instructions
from agents_app.runs.queue import active_run, clear_failures, find_agent, wake
from agents_app.tools.toolbox import declared_tools
from sessions_app.access.policy import Principal
from sessions_app.actions.orders import refresh_orders
from sessions_app.actions.sessions import require_steerable
from sessions_app.errors import Conflict
from sessions_app.log.append import append, locked
from sessions_app.log.event import Event
from sessions_app.log.payloads import Feedback, WarningRaised
from sessions_app.models import Session


def check_scope(principal: Principal, agent: str, user: str, **details: object) -> None:
    if agent:
        require_user(principal, find_agent(agent), user)


def check_history(agent: str) -> None:
    if not find_agent(agent).definition.can.use_gateway:
        raise Conflict(
            f"The console runs {agent} itself. History can be filed only under an external agent.",
            code="agent_not_external",
        )


def log_instructions_and_orders(session: Session, **details: object) -> None:
    if session.agent:
        definition = find_agent(session.agent).definition
        if definition.can.be_run:
            tools = declared_tools(definition)
            if instructions := changed_instructions(definition, session, tools):
                append(session, instructions)
        refresh_orders(session)


def wake_agent(session: Session, event: Event, trigger: str, **details: object) -> None:
    if not session.agent:
        return
    agent = find_agent(session.agent)
    # An external agent's feedback waits for its client's next request.
    if agent.definition.can.be_run or not isinstance(event.body, Feedback):
        with locked(session):
            wake(agent, session, trigger, event)


def summarise(session: Session, **details: object) -> None:
    require_steerable(session)
    agent = find_agent(session.agent)
    if not agent.definition.can.be_summarised:
        raise Conflict(
            f"{agent.name} is external: its client decides what the model is sent.",
            code="agent_external",
        )
    if agent.pauses(session):
        raise Conflict(f"The agent {agent.name} is paused. Resume it first.", code="agent_paused")
    summarise_soon(session)


def awaited_after(session: Session, **details: object) -> int | None:
    run = active_run(session)
    return run.after_seq if run else None


def resume_fork(session: Session, **details: object) -> bool:
    return let_fork_run(session)


def restart_work(session: Session, **details: object) -> None:
    if session.agent:
        summarise_soon(session)
    clear_failures(Run.objects.filter(session=session))


def alert(session: Session, event: Event, **details: object) -> None:
    if session.agent and not session.is_history:
        code = event.as_a(WarningRaised).code
        open_alert(find_agent(session.agent), session, f"warning:{code}", lambda: event)
