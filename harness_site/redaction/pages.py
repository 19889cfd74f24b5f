"""The pages on which an admin confirms a redaction, and reviews what it left."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from harness_site.models import Redaction
from harness_site.redaction import actions
from harness_site.redaction.marks import Marks
from harness_site.redaction.places import Place
from harness_site.redaction.plan import Plan, plan_forgetting, plan_redaction
from harness_site.redaction.reports import (
    find_redaction,
    histories_of,
    items_at,
    items_of,
    redactor,
    review_of,
)
from memory_app.models import Memory
from sessions_app.errors import Conflict, Invalid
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
        "histories": histories_of(redaction.revisions[:MOST_SHOWN]),
        "is_repeat": "again" in request.GET,
        "review": review,
        "open": sum(not item.is_erased for item in review),
    }
    return render(request, "redaction/page.html", page)


@require_http_methods(["GET", "POST"])
@never_cache
def redact(request: HttpRequest) -> HttpResponse:
    """Confirm, then redact. Secret words come only by POST, which keeps them out of access logs."""
    actor, now = redactor(request).actor, timezone.now()
    targets = (request.POST if request.method == "POST" else request.GET).getlist("target")
    events, memories = _parsed(targets)
    words = request.POST.get("words", "").splitlines()
    seen_at = _seen_at(request)
    # Words that were typed after the last search have matches that nobody has seen.
    is_previewed = Marks(words) == Marks(request.POST.get("found", "").splitlines())
    if request.method == "GET" or "find" in request.POST or not is_previewed:
        plan = plan_redaction(events, memories, words=words) if targets or any(words) else None
        return _confirmation(request, plan, targets, now, words)

    left = Memory.objects.in_bulk(memories)
    if any(memory.updated_at > seen_at for memory in left.values()):
        raise Conflict(
            "A memory has changed since this page was drawn, so nothing was erased. Reload it.",
            code="memory_changed",
        )
    has_target = events or left or any(words)
    plan = plan_redaction(events, left, words=words, seen_at=seen_at) if has_target else None
    if plan and plan.has_work:
        reason = request.POST.get("reason", "")
        redaction = actions.apply_plan(plan, actor=actor, reason=reason, words=words)
        return go_to(request, redaction.get_absolute_url())
    return _done_already(request, seen_at)


@require_POST
def forget(request: HttpRequest) -> HttpResponse:
    """Confirm, then forget a user. Both are POSTs, which keeps the id out of access logs."""
    actor, now = redactor(request).actor, timezone.now()
    scope = "user:" + request.POST.get("user", "")
    plan = plan_forgetting(scope)
    if "confirmed" not in request.POST:
        return _confirmation(request, plan, [], now)
    if not plan.has_work:
        return _done_already(request, _seen_at(request))
    reason, confirmed = request.POST.get("reason", ""), request.POST.get("plan", "")
    try:
        redaction = actions.forget(scope, actor=actor, reason=reason, confirmed=confirmed)
    except Conflict:
        if (plan := plan_forgetting(scope)).has_work:
            return _confirmation(request, plan, [], now)
        return _done_already(request, _seen_at(request))
    return go_to(request, redaction.get_absolute_url())


def _seen_at(request: HttpRequest) -> datetime:
    """Read when the posted page was drawn. A post that does not say acts on the present."""
    try:
        given = request.POST.get("seen_at")
        return datetime.fromisoformat(given).astimezone(UTC) if given else timezone.now()
    except (ValueError, OverflowError):
        raise Invalid("The form is damaged. Reload the page and try again.") from None


def _done_already(request: HttpRequest, seen_at: datetime) -> HttpResponse:
    """Answer a second click with what the first one did."""
    own = Redaction.objects.filter(actor=redactor(request).actor, created_at__gte=seen_at)
    if first := own.order_by("pk").first():
        return go_to(request, f"{first.get_absolute_url()}?again")
    raise Conflict(
        "All of this had been erased already, so nothing was done.", code="erased_already"
    )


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


def _confirmation(
    request: HttpRequest,
    plan: Plan | None,
    targets: list[str],
    seen_at: datetime,
    words: Collection[str] = (),
) -> HttpResponse:
    page: dict[str, Any] = {
        "plan": plan,
        "targets": targets,
        "seen_at": seen_at.isoformat(),
        "words": "\n".join(words),
        "reason": request.POST.get("reason", ""),
        "was_not_erased": "erase" in request.POST,
        "max_reason": actions.MAX_REASON_CHARS,
    }
    if plan:
        marks, shown = Marks(words), plan.matches[:MOST_SHOWN]
        places = sorted(plan.events - {Place(each.session_id, each.seq) for each in shown})
        matched = {each.memory for each in shown}
        memories = sorted(plan.memories - matched)
        page |= {
            "end_user": plan.scope.removeprefix("user:"),
            "matches": [(item, item.excerpt(marks)) for item in items_of(shown)],
            "sessions": plan.sessions[:MOST_SHOWN],
            "erased": items_at(places[:MOST_SHOWN], memories[:MOST_SHOWN]),
            "histories": sorted(set(plan.revisions.values()) - matched)[:MOST_SHOWN],
        }
    return render(request, "redaction/confirm.html", page)
