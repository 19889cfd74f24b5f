"""Tells the settings form what a retention period would erase, before it is saved."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agents_app.access import administrator
from agents_app.retention import due_for_erasure, period_in
from agents_app.runs.queue import find_agent
from sessions_app.errors import Invalid


@require_safe
@never_cache
def preview(request: HttpRequest, name: str) -> HttpResponse:
    administrator(request)
    agent = find_agent(name)
    outcome: dict[str, object] = {}
    if typed := request.GET.get("retention", "").strip():
        try:
            outcome = {"period": typed, "due": due_for_erasure(agent, period_in(typed)).count()}
        except Invalid as mistake:
            outcome = {"mistake": str(mistake)}
    return render(request, "setup/retention.html", outcome)
