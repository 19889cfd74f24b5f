"""The pages on which an admin confirms a redaction, and reviews what it left."""

import re

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from harness_site.models import Redaction
from harness_site.redaction import actions
from harness_site.redaction.places import Place
from harness_site.redaction.plan import Plan, plan_forgetting, plan_redaction
from harness_site.redaction.reports import find_redaction, items_at, redactor, review_of
from sessions_app.errors import Invalid
from sessions_app.pages.responses import go_to

PAGE = 50
MOST_SHOWN = 100

_TARGET = re.compile(r"(?:([^/]+)/)?([0-9]{1,18})")
"""An event as `SESSION/SEQ`, or a memory as its id."""


@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    redactor(request)
    page = Paginator(Redaction.objects.order_by("-pk"), PAGE).get_page(request.GET.get("page"))
    return render(request, "redaction/list.html", {"page": page})


@require_safe
def show(request: HttpRequest, number: int) -> HttpResponse:
    redactor(request)
    redaction = find_redaction(number)
    review = review_of(redaction)
    places = map(Place._make, redaction.events[:MOST_SHOWN])
    page = {
        "redaction": redaction,
        "sessions": redaction.sessions.order_by("pk")[:MOST_SHOWN],
        "erased": items_at(places, redaction.memories[:MOST_SHOWN]),
        "review": review,
        "open": sum(not item.is_erased for item in review),
    }
    return render(request, "redaction/page.html", page)


@require_http_methods(["GET", "POST"])
def redact(request: HttpRequest) -> HttpResponse:
    actor = redactor(request).actor
    targets = (request.POST if request.method == "POST" else request.GET).getlist("target")
    events, memories = _parsed(targets)
    if request.method == "GET":
        return _confirmation(request, plan_redaction(events, memories), targets)
    reason = request.POST.get("reason", "")
    redaction = actions.redact(events, memories, actor=actor, reason=reason)
    return go_to(request, redaction.get_absolute_url())


@require_POST
def forget(request: HttpRequest) -> HttpResponse:
    """Confirm, then forget a user. Both are POSTs, which keeps the id out of access logs."""
    actor = redactor(request).actor
    scope = "user:" + request.POST.get("user", "")
    if "confirmed" not in request.POST:
        return _confirmation(request, plan_forgetting(scope), [])
    redaction = actions.forget(scope, actor=actor, reason=request.POST.get("reason", ""))
    return go_to(request, redaction.get_absolute_url())


def _parsed(targets: list[str]) -> tuple[list[tuple[str, int]], list[int]]:
    events, memories = [], []
    for target in targets:
        if not (found := _TARGET.fullmatch(target)):
            raise Invalid(f"{target[:150]!r} names neither an event nor a memory.")
        if found[1]:
            events.append((found[1], int(found[2])))
        else:
            memories.append(int(found[2]))
    return events, memories


def _confirmation(request: HttpRequest, plan: Plan, targets: list[str]) -> HttpResponse:
    page = {
        "plan": plan,
        "end_user": plan.scope.removeprefix("user:"),
        "targets": targets,
        "sessions": plan.sessions[:MOST_SHOWN],
        "erased": items_at(sorted(plan.events)[:MOST_SHOWN], sorted(plan.memories)[:MOST_SHOWN]),
        "max_reason": actions.MAX_REASON_CHARS,
    }
    return render(request, "redaction/confirm.html", page)
