"""An agent's conversations, which is what Watch shows of an external one."""

from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agents_app.access import APPROVAL, agent_for, approvals_for
from agents_app.models import Agent, Approval
from agents_app.pages.status import status_of
from sessions_app.access.policy import Principal, principal_of
from sessions_app.log.event import Event
from sessions_app.models import Session
from sessions_app.models.log import NEWEST_FIRST
from sessions_app.pages.forms import SearchForm, cleaned
from sessions_app.pages.listing import PAGE, last_words


@dataclass(frozen=True)
class Conversation:
    session: Session
    last: Event | None
    is_waiting: bool


class _SomeFirst:
    """Sessions to page, with the chosen ones first. To order by that would sort them all."""

    def __init__(self, sessions: QuerySet[Session], chosen: Q) -> None:
        self.sessions = sessions
        self.first, self.rest = sessions.filter(chosen), sessions.exclude(chosen)
        self.split = self.first.count()

    def __len__(self) -> int:
        return self.sessions.count()

    def __getitem__(self, span: slice) -> list[Session]:
        start, stop = (max(0, end - self.split) for end in (span.start, span.stop))
        return [*(self.first[span] if span.start < self.split else ()), *self.rest[start:stop]]


def conversations_of(principal: Principal, agent: Agent) -> QuerySet[Session]:
    """The agent's sessions. Its main one is left out: it only holds standing orders."""
    sessions = principal.sessions().filter(agent=agent.name, expired=False, rehearsal=None)
    return sessions.exclude(name=agent.name)


def conversation_page(
    principal: Principal, agent: Agent, *, size: int, query: str = "", number: str | None = None
) -> dict[str, object]:
    """What `agents/conversations.html` draws. Those that wait for a person come first."""
    waiting = approvals_for(principal).filter(agent=agent, status=Approval.Status.PENDING)
    fields = ("name", "user", "title") if principal.may_read("USER_MSG") else ("name", "user")
    matches = Q(*((f"{field}__icontains", query) for field in fields), _connector=Q.OR)
    sessions = conversations_of(principal, agent).filter(matches if query else Q())
    first = Q(pk__in=waiting.values("session") if principal.may_read(APPROVAL) else [])
    ordered: Any = _SomeFirst(sessions.order_by(*NEWEST_FIRST), first)
    shown = Paginator(ordered, size).get_page(number)
    waits = set(waiting.filter(session__in=list(shown)).values_list("session", flat=True))
    listed = [
        Conversation(principal.shown(each), last_words(principal, each), each.pk in waits)
        for each in shown
    ]
    return {"page": shown, "conversations": listed, "query": query}


@require_safe
@never_cache
def show(request: HttpRequest, name: str) -> HttpResponse:
    principal = principal_of(request)
    agent = agent_for(principal, name)
    query, number = cleaned(SearchForm(request.GET))["q"], request.GET.get("page")
    page = {"principal": principal, "agent": agent, "status": status_of(agent, agent.main_session)}
    listed = conversation_page(principal, agent, size=PAGE, query=query, number=number)
    return render(request, "agents/watch.html", page | listed)
