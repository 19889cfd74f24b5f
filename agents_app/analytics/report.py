"""The figures of one agent, or of all, for a period. The page and the API both serve this."""

from bisect import bisect_right
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from django.utils import timezone
from pydantic import BaseModel, Field

from agents_app.access import agent_for, agents_for
from agents_app.analytics import rollups
from agents_app.analytics.consumer import behind
from agents_app.analytics.counting import rule_digest
from agents_app.analytics.figures import Figures, figures_of
from agents_app.analytics.periods import Period
from agents_app.analytics.tally import Tally, merged
from sessions_app.access.policy import Principal
from sessions_app.masking.mask import mask_value
from sessions_app.values import JsonObject


class RuleHits(BaseModel):
    rule: JsonObject | None = Field(description="Null for those since changed or removed.")
    asked: int
    denied: int


class Report(BaseModel):
    agent: str | None = Field(description="Null for all agents.")
    period: str
    timezone: str
    uncounted_events: int = Field(description="Logged, and still to be counted.")
    totals: Figures
    rules: list[RuleHits] | None
    intervals: list[Figures]


def subject_of(principal: Principal, agent: str) -> str:
    """The rollups that answer a request for an agent or, with no name, for all within reach."""
    if agent:
        return agent_for(principal, agent).name
    return principal.agent if principal.is_confined else rollups.ALL_AGENTS


def report(principal: Principal, agent: str, period: Period, zone: ZoneInfo) -> Report:
    subject = subject_of(principal, agent)
    edges = period.edges(timezone.now().astimezone(zone))
    tallies = [Tally() for _ in edges[1:]]
    for start, tally in rollups.read(subject, period.span, edges[0], edges[-1]):
        tallies[bisect_right(edges, start) - 1].merge(tally)

    total, times = merged(tallies), [datetime.fromtimestamp(edge, zone) for edge in edges]
    totals = figures_of(principal, total, times[0], times[-1], in_detail=True)
    return Report(
        agent=None if subject == rollups.ALL_AGENTS else subject,
        period=period.key,
        timezone=zone.key,
        uncounted_events=_uncounted(subject),
        totals=totals,
        rules=None if totals.rule_hits is None else _rule_hits(principal, agent, total),
        intervals=[
            figures_of(principal, tally, since, until)
            for tally, (since, until) in zip(tallies, pairwise(times), strict=True)
        ],
    )


def _uncounted(subject: str) -> int:
    cursors = behind() if subject == rollups.ALL_AGENTS else behind().filter(session__agent=subject)
    return sum(head - seq for head, seq in cursors.values_list("head", "seq"))


def _rule_hits(principal: Principal, agent: str, total: Tally) -> list[RuleHits]:
    """Count the hits of each rule. Tallies have only digests, so today's rules supply the words."""
    digests = {*total["asked"], *total["denied"]}
    if not digests:
        return []
    agents = agents_for(principal).filter(name=agent) if agent else agents_for(principal)
    rules = (rule for each in agents for rule in each.definition.rules)
    known = {rule_digest(mask_value(rule.model_dump(exclude_unset=True))): rule for rule in rules}

    def hits(rule: JsonObject | None, *digests: str) -> RuleHits:
        asked, denied = (
            sum(total.count(outcome, digest) for digest in digests)
            for outcome in ("asked", "denied")
        )
        return RuleHits(rule=rule, asked=asked, denied=denied)

    current = [
        hits(mask_value(rule.model_dump()), digest)
        for digest, rule in known.items()
        if digest in digests
    ]
    current.sort(key=lambda each: -each.asked - each.denied)
    former = digests - known.keys()
    return [*current, hits(None, *former)] if former else current
