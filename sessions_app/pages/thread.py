"""A session's thread, its older pages, and search within it."""

from django.db.models import Min
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from sessions_app.access.policy import principal_of
from sessions_app.errors import NotFound
from sessions_app.log.read import get_event, rows_of
from sessions_app.models import Session
from sessions_app.pages import paging
from sessions_app.pages.forms import LIFETIMES, GapForm, PlaceForm, SearchForm, cleaned
from sessions_app.pages.overview import overview
from sessions_app.pages.rows import Gap, Thread
from sessions_app.search.history import search_history, snippet

MAX_FOUND = 20
SNIPPET_CHARS = 160


def open_thread(request: HttpRequest, name: str) -> Thread:
    principal = principal_of(request)
    session = principal.session(name)
    return Thread(principal, session, session.last_seq)


@require_safe
@never_cache
def show(request: HttpRequest, name: str) -> HttpResponse:
    thread = open_thread(request, name)
    place = cleaned(PlaceForm(request.GET))
    at = _start_of_run(thread.session, place["run"]) if place["run"] else place["at"]
    if at is not None:
        get_event(thread.session, at)
    page = {
        "pieces": paging.opening(thread, at),
        "at": at,
        "at_run": bool(place["run"]),
        "lifetimes": LIFETIMES,
    }
    return render(request, "thread/page.html", overview(thread) | page)


@require_safe
def fill_gap(request: HttpRequest, name: str) -> HttpResponse:
    thread = open_thread(request, name)
    asked = cleaned(GapForm(request.GET))
    gap = Gap(asked["after"], min(asked["through"], thread.head))
    read = paging.start_of if asked["side"] == "start" else paging.end_of
    page = {"session": thread.session, "principal": thread.principal, "pieces": read(thread, gap)}
    return render(request, "thread/pieces.html", page)


@require_safe
def search(request: HttpRequest, name: str) -> HttpResponse:
    thread = open_thread(request, name)
    query = cleaned(SearchForm(request.GET))["q"]
    types = thread.principal.searchable
    found = search_history(thread.session, query, MAX_FOUND, types) if query else []
    visible = thread.principal.visible(thread.session, found)
    page = {
        "session": thread.session,
        "query": query,
        "found": [(event, snippet(event, query, SNIPPET_CHARS)) for event in visible],
    }
    return render(request, "thread/found.html", page)


def _start_of_run(session: Session, run_id: str) -> int:
    rows = rows_of(session).filter(run_id=run_id).values("run_id")
    starts = list(rows.annotate(first=Min("seq")).values_list("first", flat=True))
    if not starts:
        raise NotFound(f"The session {session.name} has no event of run {run_id}.")
    return int(starts[0])
