"""The home page's list of sessions, most recently active first."""

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from sessions_app.access.policy import Principal, principal_of
from sessions_app.log.event import Event
from sessions_app.log.read import read_backwards
from sessions_app.models import Session
from sessions_app.models.log import NEWEST_FIRST
from sessions_app.pages.forms import SearchForm, cleaned
from sessions_app.review.listing import worth_reading

PAGE = 25
WORTH_READING = 5
PREVIEW_REACH = 8


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    principal = principal_of(request)
    query = cleaned(SearchForm(request.GET))["q"]
    sessions = principal.sessions().filter(expired=False).order_by(*NEWEST_FIRST)
    if query:
        named = Q(name__icontains=query) | Q(user__icontains=query)
        titled = Q(title__icontains=query) if principal.may_read("USER_MSG") else Q()
        sessions = sessions.filter(named | titled)
    page = Paginator(sessions, PAGE).get_page(request.GET.get("page"))
    listed = [(principal.shown(session), last_words(principal, session)) for session in page]
    home = {"principal": principal, "query": query, "page": page, "listed": listed}
    home["worth_reading"] = worth_reading(principal, WORTH_READING)
    return render(request, "home/page.html", home)


def last_words(principal: Principal, session: Session) -> Event | None:
    # Archived events are left out, so that the home page never waits for cold storage.
    head = session.last_seq
    recent = read_backwards(session, head, head - PREVIEW_REACH, archived=False)
    readable = (event for event in principal.visible(session, recent) if not event.redacted)
    spoken = [event for event in readable if event.body and event.body.searchable]
    # A call or its result says little out of its place.
    return min(spoken, key=lambda event: event.event_type.startswith("TOOL_"), default=None)
