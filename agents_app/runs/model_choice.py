"""Chooses the model that answers for an agent: its own or, during an outage, its fallback.

An outage is on record for as long as the job that probes the model is queued.
"""

from agents_app.definition.agent import AgentDefinition
from sessions_app.models import Session
from sessions_app.work import jobs

PROBE_JOB = "probe-model"


def model_of(definition: AgentDefinition, session: Session) -> str:
    """Name the model that takes the session's next step."""
    return _available(own_model_of(definition, session), definition, session)


def own_model_of(definition: AgentDefinition, session: Session) -> str:
    return session.model or definition.model


def summary_model_of(definition: AgentDefinition, session: Session) -> str:
    """Name the model that writes the session's next summary, and extracts its memories."""
    usual = definition.summary_model or own_model_of(definition, session)
    return _available(usual, definition, session)


def fallback_for(model: str, definition: AgentDefinition, session: Session) -> str | None:
    """A fork that was given a model is there to try that one, so nothing stands in for it."""
    return (
        None if model in (session.model, definition.fallback_model) else definition.fallback_model
    )


def outage_subject(agent: str, model: str) -> str:
    return f"{agent} {model}"


def _available(model: str, definition: AgentDefinition, session: Session) -> str:
    fallback = fallback_for(model, definition, session)
    if fallback and jobs.is_queued(PROBE_JOB, outage_subject(session.agent, model)):
        return fallback
    return model
