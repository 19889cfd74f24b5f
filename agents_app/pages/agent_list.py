"""The home page's list of agents. It is paged, so that a refresh costs the same with any number."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from django.core.paginator import Page, Paginator
from django.db.models import OuterRef, Subquery

from agents_app.access import agents_for
from agents_app.models import Agent, Run, Spend
from agents_app.oversight.budgets import WARN_AT, spent_today
from agents_app.pages.status import AgentStatus, status_of
from sessions_app.access.policy import Principal
from sessions_app.context.derive import derive_context
from sessions_app.context.projection import ContextTooLarge
from sessions_app.log.event import Event
from sessions_app.log.payloads.limits import Limits
from sessions_app.log.read import read_backwards
from sessions_app.models import Session

PAGE = 12
STATES = ("waiting", "failed", "paused")
"""The states that the list can be filtered by."""


class Fill(NamedTuple):
    tokens: int
    limits: Limits


@dataclass(frozen=True)
class AgentRow:
    """An agent in its main session."""

    principal: Principal
    status: AgentStatus
    warn_at = round(WARN_AT * 100)

    @cached_property
    def last_ending(self) -> Event | None:
        """The RUN_ENDED of the last run that could have a verdict, or else of the last run."""
        session, wants_verdict = self.status.session, self.status.agent.definition.verdict
        statuses = ("done",) if wants_verdict else ("done", "failed", "cancelled")
        runs = Run.objects.filter(session=session, status__in=statuses).order_by("-created_at")
        if (run_id := runs.values_list("pk", flat=True).first()) is None:
            return None
        # An archived one is left out, so that the home page never waits for cold storage.
        endings = read_backwards(
            session, session.last_seq, run_id=run_id, event_type="RUN_ENDED", archived=False
        )
        return next(iter(self.principal.visible(session, endings)), None)

    @cached_property
    def fill(self) -> Fill | None:
        return _fill_at(self.status.session, bytes(self.status.session.last_hash))

    @cached_property
    def spend(self) -> Spend:
        return spent_today(self.status.agent)


class AgentList:
    def __init__(self, principal: Principal, state: str | None, page: str | None) -> None:
        self.principal = principal
        self.state = state if state in STATES else None
        self._page = page

    @cached_property
    def agents(self) -> list[Agent]:
        return list(agents_for(self.principal).filter(retired=False))

    @cached_property
    def retired(self) -> list[str]:
        return list(agents_for(self.principal).filter(retired=True).values_list("name", flat=True))

    @property
    def paused(self) -> list[str]:
        return [agent.name for agent in self.agents if agent.paused]

    @property
    def counts(self) -> list[tuple[str, int]]:
        """How many agents are in each state, if there are too many to see at a glance."""
        if len(self.agents) <= PAGE and not self.state:
            return []
        states = list(self._states.values())
        return [(state, states.count(state)) for state in STATES if state in (*states, self.state)]

    @cached_property
    def page(self) -> "Page[Agent]":
        wanted = [a for a in self.agents if not self.state or self._states[a.name] == self.state]
        return Paginator(wanted, PAGE).get_page(self._page)

    @cached_property
    def entries(self) -> list[AgentRow]:
        names = [agent.name for agent in self.page]
        mains = self.principal.sessions().in_bulk(names, field_name="name")
        return [
            AgentRow(self.principal, status_of(agent, mains[agent.name])) for agent in self.page
        ]

    @cached_property
    def _states(self) -> dict[str, str | None]:
        """Each agent's state, as `status_of` would give it, in one query."""
        runs = Run.objects.filter(session=OuterRef("pk")).exclude(trigger="retry", generation=0)
        mains = self.principal.sessions().filter(name__in=[agent.name for agent in self.agents])
        rows = mains.annotate(latest=Subquery(runs.order_by("-created_at").values("status")[:1]))
        states = {main.name: "paused" if main.paused else main.latest for main in rows}
        return states | {agent.name: "paused" for agent in self.agents if agent.paused}


@lru_cache(maxsize=1024)
def _fill_at(session: Session, head_hash: bytes) -> Fill | None:
    """Measure how full the context is. `head_hash` keys the cache: only a new event changes it."""
    with suppress(ContextTooLarge):
        context = derive_context(session, session.last_seq)
        return Fill(context.tokens, context.limits)
    return None
