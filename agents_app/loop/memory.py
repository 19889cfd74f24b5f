"""Gives agents their long-term memory: the job that extracts it, and its place in each step."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.db.models import QuerySet
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.loop.outages import with_summary_model
from agents_app.oversight.budgets import DailyBudget, OverBudget
from agents_app.runs.model_choice import summary_model_of
from agents_app.runs.queue import find_agent
from memory_app.learning.extraction import Extractor, skip_to
from memory_app.learning.hurrying import JOB, OPENING_WAIT, hurry_extraction, is_extracting
from memory_app.models import Cursor
from memory_app.placement.pinned import refresh_pinned
from memory_app.placement.quoting import copy_sightings
from memory_app.placement.recall import recall_for_step
from memory_app.placement.withdrawals import announce_withdrawals
from sessions_app.context.projection import Context
from sessions_app.db.prepared import prepared
from sessions_app.llm.connections import read_spec
from sessions_app.llm.spec import Connection
from sessions_app.log.read import head_seq
from sessions_app.models import Job, Session
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer

if TYPE_CHECKING:
    from agents_app.loop.claimed_run import ClaimedRun

LOOK_AGAIN = timedelta(minutes=10)
"""When the agent is paused, or out of budget."""
LOCAL_OPENING_WAIT = timedelta(seconds=90)
"""A local server is slow and answers one request at a time, so the step would wait there anyway."""


def refresh_memories(claimed: "ClaimedRun") -> None:
    """Announce withdrawn memories, and update the pinned ones. With memory off, none is pinned."""
    announce_withdrawals(claimed.session)
    definition = claimed.definition
    refresh_pinned(
        claimed.session, definition.memory_tokens if definition.memory else 0, claimed.log
    )


def recall(claimed: "ClaimedRun") -> Context:
    """Return the step's context, with whatever memories it called for."""
    if not claimed.definition.memory:
        return claimed.context()
    if _awaits_extraction(claimed.session, claimed.definition):
        raise claimed.requeue(seconds=0.25)
    context = claimed.context()
    recall_for_step(claimed.session, context, claimed.definition.memory_tokens, claimed.log)
    # Input that came during the search is in this step, too.
    return context if head_seq(claimed.session) == context.at else claimed.context()


def _awaits_extraction(session: Session, definition: AgentDefinition) -> bool:
    """Whether a new conversation should wait for memories from its user's earlier ones."""
    age = timezone.now() - session.created_at
    if not session.user or age > LOCAL_OPENING_WAIT:
        return False
    if age > OPENING_WAIT and not read_spec(summary_model_of(definition, session)).is_local:
        return False
    return is_extracting(session.user)


def prepare_memory(session: Session, **details: object) -> None:
    """Give a fork its source's sightings, or hurry the extraction of the user's other sessions."""
    if session.forked_from_id:
        copy_sightings(session)
    elif session.user:
        hurry_extraction(session.user, apart_from=session.name)


class MemoryConsumer(LogConsumer):
    """Extracts memories from a session once it has gone idle."""

    kind = JOB

    def notice(self, session: Session) -> None:
        if not _is_learnt_from(session) or session.paused:
            return
        definition = find_agent(session.agent).definition
        if definition.memory:
            idle = timedelta(seconds=definition.memory_idle)
            jobs.enqueue(JOB, session.pk, at=timezone.now() + idle)
        elif not _was_asked_for(session):
            skip_to(session, session.last_seq)  # All that its job would do.

    def consume(self, job: Job) -> None:
        session = Session.objects.get(pk=job.subject)
        agent = find_agent(session.agent)
        definition = agent.definition
        if not (definition.memory or _was_asked_for(session)):
            # What is said while memory is off is not read when it is turned on.
            skip_to(session, session.last_seq)
            return
        if session.paused:
            return  # Resuming it is an event, which brings the job back.

        def extract(connect: Callable[[], Connection]) -> datetime | None:
            idle, budget = timedelta(seconds=definition.memory_idle), DailyBudget(agent, session)
            reviews, zone = definition.memory_review, definition.timezone
            return Extractor(session, connect, budget, idle, reviews, zone).advance()

        again_at: datetime | None = timezone.now() + LOOK_AGAIN
        with suppress(OverBudget):
            if not agent.paused:
                again_at = with_summary_model(agent, session, extract)
        if again_at:
            jobs.enqueue(JOB, session.pk, at=again_at)

    def cursor(self, session: Session) -> int | None:
        if not _is_learnt_from(session):
            return None
        if not (find_agent(session.agent).definition.memory or _was_asked_for(session)):
            return None
        cursor = Cursor.objects.filter(session=session).first()
        return cursor.seq if cursor else 0


def _is_learnt_from(session: Session) -> bool:
    return bool(session.agent) and not (session.forked_from_id or session.is_history)


def _was_asked_for(session: Session) -> bool:
    """Tell whether the session holds messages that were handed in to be learnt from."""
    return any(_scope_asked_for(session.pk))


@prepared
def _scope_asked_for(session_id: int) -> QuerySet[Cursor, str]:
    return Cursor.objects.filter(session_id=session_id).values_list("scope", flat=True)
