"""An agent's digest: its day or week in a few figures, counted with no model."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Literal

from django.db.models import Count, QuerySet
from django.urls import reverse
from django.utils import timezone
from pydantic import BaseModel, Field

from agents_app.access import alerts_for, approvals_for
from agents_app.analytics import rollups
from agents_app.analytics.figures import Figures, figures_of
from agents_app.analytics.periods import FIRST_DAY, LAST_DAY, first_hour_of
from agents_app.analytics.tally import merged
from agents_app.definition.agent import AgentDefinition
from agents_app.models import Agent, Approval, Finding
from agents_app.oversight.notifications import send_text
from agents_app.review.findings import READING
from agents_app.runs.queue import find_agent
from sessions_app.access.policy import Principal
from sessions_app.errors import Invalid
from sessions_app.log.append import CONSOLE
from sessions_app.models import Job, Role
from sessions_app.review.listing import Filters, matching, worth_reading
from sessions_app.review.signals import SIGNALS
from sessions_app.templatetags.figures import dollars
from sessions_app.work import jobs

JOB = "digest"
SENT_AT = time(8)
SESSIONS = 5

Span = Literal["daily", "weekly"]
DAYS: dict[str, int] = {"daily": 1, "weekly": 7}
_DECIDED = {
    "calls_approved": "approved {}",
    "calls_denied": "denied {}",
    "calls_expired": "left {} unanswered",
    "findings_confirmed": "confirmed {}",
    "findings_dismissed": "dismissed {}",
    "corrections": "gave {}",
}


class Suggestion(BaseModel):
    session: str
    title: str
    reason: str
    url: str


class Digest(BaseModel):
    agent: str
    span: Span
    first_day: date
    last_day: date
    sessions: int = Field(description="Those that were last active in these days.")
    figures: Figures
    decided: dict[str, int] = Field(description="The approvals and findings of these days.")
    waiting: dict[str, int] = Field(description="Now, from whichever day.")
    worth_reading: list[Suggestion]

    @property
    def sentences(self) -> dict[str, str]:
        """The figures in words, by heading."""
        signals = self.figures.signals or {}
        decided = (
            _DECIDED[k].format(_counted(n, k.partition("_")[0]))
            for k, n in self.decided.items()
            if n
        )
        waiting = (_counted(n, what) for what, n in self.waiting.items() if n)
        return {
            "Did": ", ".join(self._deeds()) or "Nothing",
            **({"Spent": self._spent()} if self.figures.models else {}),
            "Signals": ", ".join(SIGNALS[k].words(n) for k, n in signals.items() if n) or "None",
            "People": ", ".join(decided) or "Decided nothing",
            "Waiting": ", ".join(waiting) or "Nothing",
        }

    def _deeds(self) -> Iterator[str]:
        runs, tools = self.figures.runs or {}, self.figures.tools
        calls = tools.total.calls if tools else 0
        counts = {"sessions": self.sessions, "runs": sum(runs.values()), "tool calls": calls}
        return (_counted(n, what) for what, n in counts.items() if n)

    def _spent(self) -> str:
        assert self.figures.models
        use = self.figures.models.total
        cost = f"{'at least ' * bool(use.unpriced_calls)}{dollars(use.cost)}, " if use.cost else ""
        return f"{cost}{use.tokens:,} tokens in {_counted(use.calls, 'model calls')}"


def digest_of(principal: Principal, agent: Agent, span: Span, last_day: date | None) -> Digest:
    """Sum up the day or week that ends with this day in the agent's zone; by default, today."""
    zone = agent.definition.zone
    last_day = last_day or timezone.now().astimezone(zone).date()
    if not FIRST_DAY <= last_day <= LAST_DAY:
        raise Invalid(f"The day must be from {FIRST_DAY} to {LAST_DAY}.")
    first_day = last_day - timedelta(days=DAYS[span] - 1)
    start, end = (first_hour_of(day, zone) for day in (first_day, last_day + timedelta(days=1)))
    since, until = (datetime.fromtimestamp(edge, zone) for edge in (start, end))
    tally = merged(each for _, each in rollups.read(agent.name, rollups.HOUR, start, end))
    figures = figures_of(principal, tally, since, until)

    approvals = approvals_for(principal).filter(agent=agent)
    findings = agent.findings.all() if principal.may_read(*READING) else agent.findings.none()
    asked, found = (_by_status(rows, since, until) for rows in (approvals, findings))
    open_alerts = alerts_for(principal).filter(agent=agent, acknowledged_at=None, finding=None)
    suggested = worth_reading(principal, SESSIONS, agent=agent.name, since=since)
    return Digest(
        agent=agent.name,
        span=span,
        first_day=first_day,
        last_day=last_day,
        sessions=matching(principal, Filters(agent=agent.name, since=since, until=until))
        .filter(length__gt=0)
        .count(),
        figures=figures,
        decided={
            **{f"calls_{each}": asked.get(each, 0) for each in ("approved", "denied", "expired")},
            **{f"findings_{each}": found.get(each, 0) for each in ("confirmed", "dismissed")},
            "corrections": figures.feedback or 0,
        },
        waiting={
            "approvals": approvals.filter(status=Approval.Status.PENDING).count(),
            "alerts": open_alerts.count(),
            "findings": findings.filter(status="open").count(),
        },
        worth_reading=[
            Suggestion(
                session=s.session.name, title=str(s.session), reason=s.figures.reason, url=s.url
            )
            for s in suggested
        ],
    )


def schedule_digest(agent: Agent, old: AgentDefinition | None) -> None:
    new = agent.definition
    if old is None or (old.digest, old.timezone) != (new.digest, new.timezone):
        Job.objects.filter(kind=JOB, subject=agent.name, lease_until=None).delete()
        _queue_next(agent)


def _queue_next(agent: Agent) -> None:
    """Queue it for the next morning or, if it is weekly, the next Monday's."""
    definition = agent.definition
    if definition.digest:
        now = timezone.now().astimezone(definition.zone)
        mornings = (
            datetime.combine(now + timedelta(days=n), SENT_AT, now.tzinfo) for n in range(8)
        )
        due = (at for at in mornings if definition.digest == "daily" or at.weekday() == 0)
        jobs.enqueue(JOB, agent.name, at=next(at for at in due if at > now))


@jobs.handler(JOB)
def _send(job: Job) -> None:
    agent = find_agent(job.subject)
    if (span := agent.definition.digest) and not agent.retired:
        day = job.due_at.astimezone(agent.definition.zone).date() - timedelta(days=1)
        digest = digest_of(Principal(CONSOLE, Role.ADMIN), agent, span, day)
        lines = [f"{heading}: {words}" for heading, words in digest.sentences.items()]
        # A title is a user's own words, which have no place in a channel.
        lines += [f"Worth reading: {each.session}. {each.reason}" for each in digest.worth_reading]
        path = f"{reverse('digest', args=[agent.name])}?span={span}&day={day}"
        send_text(agent, "digest", f"{agent.name}: {span} digest, {day}", "\n".join(lines), path)
    _queue_next(agent)


def _by_status(
    rows: QuerySet[Approval] | QuerySet[Finding], since: datetime, until: datetime
) -> dict[str, int]:
    of_the_days = rows.filter(created_at__gte=since, created_at__lt=until)
    return dict(of_the_days.values_list("status").annotate(Count("pk")))


def _counted(count: int, things: str) -> str:
    return f"{count:,} {things.removesuffix('s') if count == 1 else things}"
