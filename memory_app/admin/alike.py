"""The admin's page of likely duplicates and contradictions."""

from typing import get_args

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from memory_app.admin.forms import as_of_in
from memory_app.admin.pages import show
from memory_app.duplicates import Keep, find_pairs, settle_pair
from memory_app.staleness import newest_revision
from sessions_app.access.policy import principal_of
from sessions_app.errors import Conflict, Invalid


@require_safe
def show_pairs(request: HttpRequest) -> HttpResponse:
    as_of, before = newest_revision(), _before(request)
    pairs, more = find_pairs(before)
    page = {"pairs": pairs, "before": before, "more": more, "as_of": as_of}
    return show(request, "memory/alike.html", "Duplicates", **page)


@require_POST
def resolve(request: HttpRequest, older: int, newer: int) -> HttpResponse:
    keep = next((each for each in get_args(Keep) if each == request.POST.get("keep")), None)
    try:
        if keep is None:
            raise Invalid("Choose which to keep.")
        settle_pair(older, newer, keep, actor=principal_of(request).actor, as_of=as_of_in(request))
    except (Conflict, Invalid) as refusal:
        messages.error(request, f"{refusal} Nothing was changed.")
    else:
        said = {
            "older": f"Kept memory {older}. It supersedes memory {newer}.",
            "newer": f"Kept memory {newer}. It supersedes memory {older}.",
            "both": f"Kept both memories, {older} and {newer}.",
        }
        messages.success(request, said[keep])
    place = f"?before={before}" if (before := _before(request)) else ""
    return redirect(reverse("admin:memory-alike") + place)


def _before(request: HttpRequest) -> int | None:
    asked = request.GET.get("before", "")
    return int(asked) if asked.isdecimal() and len(asked) < 18 else None
