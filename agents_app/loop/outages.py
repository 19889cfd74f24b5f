"""Turns an agent to its fallback model in an outage, and back once a probe is answered.

The probe is a background job, so that no step waits for a model that is known to be down.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from django.utils import timezone

from agents_app.models import Agent
from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.budgets import DailyBudget
from agents_app.runs.model_choice import PROBE_JOB, fallback_for, outage_subject, summary_model_of
from agents_app.runs.queue import find_agent
from sessions_app.context.model_calls import call_model
from sessions_app.context.rebuild import rebuilder
from sessions_app.errors import ModelError
from sessions_app.llm.connections import connect
from sessions_app.llm.spec import Connection
from sessions_app.log.append import append, locked
from sessions_app.log.payloads import ModelCall
from sessions_app.log.token_count import estimate
from sessions_app.messages import Message, ModelProfile, Request
from sessions_app.models import Job, Session
from sessions_app.work import jobs

T = TypeVar("T")

PROBE_EVERY = timedelta(minutes=1)
PURPOSE = "probe"
PROMPT = "Answer with the word OK."


def fall_back(agent: Agent, session: Session, model: str, error: ModelError) -> bool:
    """Record an outage that the fallback can bridge, and tell whether the error is one."""
    fallback = fallback_for(model, agent.definition, session)
    if not (fallback and error.is_outage):
        return False
    text = (
        f"{model} is unavailable, so the fallback model {fallback} answers for {agent.name}. "
        f"The agent returns to {model} by itself once that answers again. {error}"
    )
    # The outage is the whole agent's, even if a fork met it first.
    told = agent.main_session if session.forked_from_id else session
    with locked(told):
        raise_alert(agent, told, text, key=f"outage:{model}")
        _probe_later(agent, model)
    return True


def with_summary_model(
    agent: Agent, session: Session, work: Callable[[Callable[[], Connection]], T]
) -> T:
    """Give `work` a way to connect to the summary model, or to the fallback if that is down."""
    model = summary_model_of(agent.definition, session)
    try:
        return work(lambda: connect(model))
    except ModelError as error:
        if not fall_back(agent, session, model, error):
            raise
    return work(lambda: connect(summary_model_of(agent.definition, session)))


@jobs.handler(PROBE_JOB)
def probe(job: Job) -> None:
    """Ask the model for one word. Unless this queues the job again, the outage is over."""
    name, model = job.subject.split()
    agent = find_agent(name)
    definition, session = agent.definition, agent.main_session
    if agent.paused or not definition.fallback_model or model not in definition.models:
        return
    budget = DailyBudget(agent, session)
    budget.permit(size := estimate(PROMPT))
    connection = connect(model)
    attempt = call_model(
        replace(connection, spec=connection.spec.model_copy(update={"retries": 0})),
        _request(connection.profile),
        purpose=PURPOSE,
        built_at=session.last_seq,
        estimate=size,
    )
    if attempt.error and attempt.error.is_outage:
        _probe_later(agent, model)  # Not logged: it cost nothing, and would be one a minute.
        return
    with locked(session):
        append(session, attempt.draft())
        budget.charge(attempt.record)


def _probe_later(agent: Agent, model: str) -> None:
    jobs.enqueue(PROBE_JOB, outage_subject(agent.name, model), at=timezone.now() + PROBE_EVERY)


def _request(profile: ModelProfile) -> Request:
    return Request(profile, "", (Message("user", PROMPT),))


@rebuilder(PURPOSE)
def _rebuild(session: Session, call: ModelCall) -> Request:
    assert call.profile is not None
    return _request(call.profile)
