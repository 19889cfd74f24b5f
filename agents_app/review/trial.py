"""Tries a monitor on an agent's past, raising no finding. Each model call is logged and charged."""

from collections.abc import Iterator
from itertools import islice

from pydantic import BaseModel, Field

from agents_app.definition.monitors import Monitor
from agents_app.models import Agent
from agents_app.review.checks import Check, Result
from agents_app.review.watching import is_checked_by_run, start_of_run
from sessions_app.access.policy import Principal
from sessions_app.errors import Conflict, Invalid
from sessions_app.llm.connections import read_spec
from sessions_app.log.read import read_backwards
from sessions_app.log.schemas import Identifier, Seq
from sessions_app.models import Session
from sessions_app.models.log import NEWEST_FIRST

MAX_CHECKS = 50
SESSIONS_LOOKED_AT = 200


class Stretch(BaseModel):
    session: Identifier
    after: Seq
    through: Seq


class Plan(BaseModel):
    stretches: list[Stretch] = Field(description="The agent's latest runs and conversations.")
    tokens: int
    cost: float | None = Field(description="In US dollars. Null if the model's price is unknown.")


def plan_trial(principal: Principal, agent: Agent, monitor: Monitor, count: int) -> Plan:
    _require_rights(principal, monitor)
    checks = list(islice((each for each in _latest(agent, monitor) if not each.is_empty), count))
    costs = [check.cost for check in checks]
    return Plan(
        stretches=[
            Stretch(session=c.session.name, after=c.after, through=c.through) for c in checks
        ],
        tokens=sum(check.tokens for check in checks),
        cost=None if None in costs else sum(filter(None, costs)),
    )


def try_monitor(principal: Principal, agent: Agent, monitor: Monitor, stretch: Stretch) -> Result:
    _require_rights(principal, monitor)
    session = principal.session(stretch.session)
    if session.agent != agent.name:
        raise Invalid(f"The session {session.name} is not one of {agent.name}'s.")
    if monitor.asks and agent.paused:
        raise Conflict(f"{agent.name} is paused, so no model is called for it.", code="paused")
    check = Check(agent, session, monitor, stretch.after, stretch.through)
    if check.is_empty:
        raise Invalid("Nothing was said in those events.")
    if check.through < stretch.through:
        raise Invalid(
            f"One check reads only as far as event {check.through}. Plan the trial again."
        )
    return check.run()


def _require_rights(principal: Principal, monitor: Monitor) -> None:
    """A monitor could spell out whatever it reads. An unknown model is refused here too."""
    principal.require_reading("A monitor's trial", "FINDING", "MODEL_CALL", "RUN_ENDED")
    if monitor.model:
        read_spec(monitor.model)


def _latest(agent: Agent, monitor: Monitor) -> Iterator[Check]:
    sessions = Session.objects.filter(agent=agent.name, forked_from=None, expired=False)
    for session in sessions.order_by(*NEWEST_FIRST)[:SESSIONS_LOOKED_AT]:
        for after, end in _units(agent, session):
            while after < end:
                yield (check := Check(agent, session, monitor, after, end))
                after = check.through


def _units(agent: Agent, session: Session) -> Iterator[tuple[int, int]]:
    if not is_checked_by_run(agent.definition, session):
        yield 0, session.last_seq
        return
    for ending in read_backwards(session, session.last_seq, event_type="RUN_ENDED"):
        yield start_of_run(session, ending.seq), ending.seq
