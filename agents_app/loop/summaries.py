"""Has each agent's summary model keep its sessions' contexts short."""

from contextlib import suppress
from itertools import islice

from django.utils import timezone

from agents_app.loop.outages import with_summary_model
from agents_app.oversight.budgets import DailyBudget, OverBudget
from agents_app.runs.queue import dispatch, find_agent, runnable
from sessions_app.context.compaction import compact
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.context.projection import ContextTooLarge
from sessions_app.context.size import ratio_of, reported_input
from sessions_app.errors import Conflict, ModelError, Refusal
from sessions_app.log.event import Event
from sessions_app.log.files.segments import ArchivedEvent
from sessions_app.log.payloads import ModelCall, SummaryRequested
from sessions_app.log.read import get_event, read_backwards
from sessions_app.models import Job, Session
from sessions_app.warnings import warn
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer
from sessions_app.work.dispatch import URGENT

LOOK_BACK = 12
FAILURES_TO_GIVE_UP_WAITING = 2
FAILURES_TO_REST = 5
"""After so many, a summary is tried again only when there is something new to summarise."""


def _is_plainly_short(session: Session) -> bool:
    """Whether the context surely needs no summary, judged without building it.

    The estimate is the last step's request plus what has been logged since.
    """
    since: list[Event] = []
    call = None
    for event in islice(read_backwards(session, session.last_seq, page_size=LOOK_BACK), LOOK_BACK):
        if call and event.seq <= call.built_at:
            added = sum(max(each.tokens, len(each.stored)) for each in since) * ratio_of(call)
            limits = instructions_in(now_in_force(session)).limits
            return (reported_input(call) or call.estimate) + added < limits.summarize_at
        if isinstance(event, ArchivedEvent) or event.slot:
            break
        if isinstance(event.body, SummaryRequested):
            break
        if isinstance(event.body, ModelCall) and event.body.is_answered_step and call is None:
            call = event.body
        else:
            since.append(event)
    return False


def summarise_soon(session: Session) -> Job:
    """Queue the summary job, which itself decides whether a summary is needed."""
    return jobs.enqueue(SummaryConsumer.kind, session.pk)


class SummaryConsumer(LogConsumer):
    """Summarises a context that has grown too long."""

    kind = "summarise"
    queue = URGENT

    def notice(self, session: Session) -> None:
        is_live = session.agent and session.is_steerable and not session.paused
        if is_live and not _is_plainly_short(session):
            summarise_soon(session)

    def consume(self, job: Job) -> None:
        session = Session.objects.get(pk=job.subject)
        agent = find_agent(session.agent)
        if session.paused or agent.pauses(session) or not agent.definition.can.be_summarised:
            return
        if job.failures >= FAILURES_TO_REST and _ends_with_a_failed_summary(session):
            raise Conflict(job.last_error, code="summaries_failing")
        budget = DailyBudget(agent, session)
        try:
            # No summary can fix instructions that are too long. The next run reports those.
            with suppress(ContextTooLarge):
                with_summary_model(
                    agent, session, lambda connect: compact(session, connect, budget)
                )
        except OverBudget:
            raise  # The budget has raised an alert of its own.
        except (ModelError, Refusal) as error:
            if job.failures + 1 == FAILURES_TO_GIVE_UP_WAITING:
                warn(session, "summariser", f"Summaries keep failing, and will be retried. {error}")
            raise

        for run in runnable().filter(
            session=session, blocked_since__isnull=False, lease_until=None
        ):
            runnable().filter(pk=run.pk).update(due_at=timezone.now())
            dispatch(run)


def _ends_with_a_failed_summary(session: Session) -> bool:
    last = get_event(session, session.last_seq)
    return last.event_type == "MODEL_CALL" and last.payload["purpose"] == "summary"
