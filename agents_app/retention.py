"""Which conversations are idle, and what agents need kept out of the archive."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from pydantic import TypeAdapter, ValidationError

from agents_app.definition.fields import Retention
from agents_app.gateway.request_log import latest_request_event, request_at
from agents_app.models import Agent, Approval, HeldRequest, Run
from agents_app.oversight.facts import RECENT_EVENTS
from agents_app.runs.queue import find_agent
from memory_app.learning.authorship import PEOPLE
from memory_app.learning.explicit import RECENT_MESSAGES
from sessions_app.archiving.keeping import newest
from sessions_app.context.window import covered_by, latest_checkpoint
from sessions_app.errors import Invalid
from sessions_app.models import Session

OVERSIGHT = ("TOOL_STARTED", "APPROVAL_REQUESTED", "APPROVAL_DECIDED", "ALERT", "FINDING")
"""A rule that is added later may count calls from any time, and the inbox reads the rest."""
GATEWAY = ("GATEWAY_REQUEST", "GATEWAY_REPLY", "FEEDBACK")
_PERIOD: TypeAdapter[float] = TypeAdapter(Retention)


def not_in_use(sessions: QuerySet[Session]) -> QuerySet[Session]:
    """Select those with no run, hold or approval open."""
    for rows in (
        Run.objects.filter(finished_at=None),
        HeldRequest.objects.all(),
        Approval.objects.filter(status=Approval.Status.PENDING),
    ):
        sessions = sessions.exclude(Exists(rows.filter(session=OuterRef("pk"))))
    return sessions


def is_in_use(session: Session) -> bool:
    return not not_in_use(Session.objects.filter(pk=session.pk)).exists()


def period_in(text: str) -> float:
    """Read a retention period as the agent file does, and return its seconds."""
    try:
        return _PERIOD.validate_python(text)
    except ValidationError:
        raise Invalid("Give a period from 1d to 3660d, such as 90d.") from None


def due_for_erasure(agent: Agent, seconds: float) -> QuerySet[Session]:
    """Select the agent's conversations that a retention period of this length would erase now."""
    since = timezone.now() - timedelta(seconds=seconds)
    sessions = Session.objects.filter(agent=agent.name, expired=False).exclude(name=agent.name)
    # An import keeps its events' times, but is new here.
    idle = sessions.filter(created_at__lt=since, last_timestamp__lt=int(since.timestamp() * 1e9))
    return not_in_use(idle)


def needed_for_oversight(session: Session) -> Q:
    return Q(event_type__in=OVERSIGHT) if session.agent else Q()


def needed_by_agents(session: Session) -> Q:
    """Select what the next step reads besides its context."""
    if not session.agent:
        return Q()
    agent = find_agent(session.agent)
    history = _gateway_history if agent.definition.can.use_gateway else _unsummarised
    return (
        history(session)
        | _open_runs(session)
        | _facts_for_rules(agent, session)
        | _sources_for_remember(agent, session)
    )


def _unsummarised(session: Session) -> Q:
    return Q(seq__gt=covered_by(latest_checkpoint(session, session.last_seq)))


def _gateway_history(session: Session) -> Q:
    """Select the latest request, which the next is compared with, and the feedback that is due."""
    latest = latest_request_event(session)
    request = request_at(session, latest.seq) if latest else None
    if request is None:
        return Q(event_type__in=GATEWAY)
    referenced = [seq for message in request.messages for seq in message.seqs]
    return Q(seq__gte=request.event.seq) | Q(seq__in=referenced) | Q(event_type__in=GATEWAY)


def _open_runs(session: Session) -> Q:
    runs = Run.objects.filter(session=session)
    awaited = runs.filter(Q(finished_at=None) | Q(approvals__status=Approval.Status.PENDING))
    latest = runs.exclude(status=Run.Status.SKIPPED).order_by("-created_at")[:1]
    kept = Q(run_id__in=[run.pk for run in (*awaited, *latest)])
    active = runs.filter(finished_at=None).first()
    return kept | Q(seq__gt=active.after_seq) if active else kept


def _facts_for_rules(agent: Agent, session: Session) -> Q:
    recent = Q(seq__gt=session.last_seq - RECENT_EVENTS, actor=agent.actor)
    return (
        (recent & Q(event_type__in=("OBSERVATION", "TOOL_RESULT")))
        | newest(session, 1, event_type="OBSERVATION")
        | newest(session, 1, event_type="OBSERVATION", actor=agent.actor)
    )


def _sources_for_remember(agent: Agent, session: Session) -> Q:
    """The messages among which the `remember` tool looks for a source."""
    if session.forked_from_id or not agent.definition.memory:
        return Q()
    return newest(session, RECENT_MESSAGES, event_type__in=PEOPLE)
