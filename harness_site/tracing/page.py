"""The page that draws a trace."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from harness_site.tracing.lanes import draw
from harness_site.tracing.traverse import Start, trace
from sessions_app.access.policy import principal_of
from sessions_app.pages.filter_controls import read_query


@require_safe
@never_cache
def show(request: HttpRequest) -> HttpResponse:
    start = read_query(Start, request.GET)
    if not start.model_fields_set:
        return render(request, "finding/trace_start.html")
    graph = trace(principal_of(request), start)
    sessions = {node.session for node in graph.nodes.values()} - {""}
    page = {
        "start": start,
        "graph": graph,
        "drawing": draw(graph),
        "sessions": sorted(sessions),
        "focus": graph.nodes.get(graph.focus or ""),
    }
    return render(request, "finding/trace.html", page)
