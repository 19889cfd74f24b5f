"""The page that searches every session."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from sessions_app.access.policy import principal_of
from sessions_app.pages.filter_controls import controls, moment_at, read_query
from sessions_app.search.global_search import Search, search_everywhere
from sessions_app.search.labels import FACTS
from sessions_app.search.snippets import marked
from sessions_app.search.terms import parse_query

PAGE = 50


@require_safe
@never_cache
def show(request: HttpRequest) -> HttpResponse:
    principal, search = principal_of(request), read_query(Search, request.GET)
    found, query = search_everywhere(principal, search, PAGE), parse_query(search.q)
    agents = principal.sessions().exclude(agent="").values_list("agent", flat=True).distinct()

    # The form has a control for one fact. What else a link brought is listed, to keep or drop.
    fact = next((each for each in search.fact if each in FACTS), "")
    extras = [("fact", each) for each in search.fact if each != fact]
    extras += [("session", search.session), ("origin", search.origin or "")]
    page = {
        "principal": principal,
        "found": found,
        "hits": [
            (hit, moment_at(hit.event.timestamp), marked(hit.snippet, query)) for hit in found.hits
        ],
        "agents": sorted({*agents, search.agent} - {""}),
        "facts": FACTS,
        "fact": fact,
        "extras": [(name, value) for name, value in extras if value],
        "is_narrowed": bool(search.model_fields_set - {"q", "before"}),
    }
    return render(request, "finding/search.html", controls(principal, search) | page)
